# Written by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: programs.pulumi.com
spec:
  group: pulumi.com
  names:
    categories:
    - pulumi
    kind: Program
    listKind: ProgramList
    plural: programs
    singular: program
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.artifact.url
      name: URL
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: The sections of a Pulumi YAML program. They are passed to Pulumi untouched.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          program:
            description: The sections of a Pulumi YAML program. They are passed to Pulumi untouched.
            properties:
              configuration:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: "The configuration that the program takes, by key: `type` and `default`."
                type: object
              outputs:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: The stack's outputs, by name.
                type: object
              packages:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: The packages that it uses, by name.
                type: object
              resources:
                additionalProperties:
                  properties:
                    type:
                      description: Its type token.
                      type: string
                  required:
                  - type
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                description: "The resources, by name: `type`, `properties`, `options` and `get`."
                type: object
              variables:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: Intermediate values, by name.
                type: object
            type: object
          status:
            description: The program as an artifact.
            properties:
              artifact:
                description: The project file that the program makes.
                properties:
                  digest:
                    description: Its checksum, as `sha256:<hex>`.
                    type: string
                  lastUpdateTime:
                    description: When this revision was first seen.
                    format: date-time
                    type: string
                  metadata:
                    additionalProperties:
                      type: string
                    description: Not used.
                    type: object
                  path:
                    description: Its file name.
                    type: string
                  revision:
                    description: The Program's generation.
                    type: string
                  size:
                    description: Its length in bytes.
                    format: int64
                    type: integer
                  url:
                    description: "What a Workspace's `flux.url` calls it. Nothing is served there: the controller hands the program to the agent."
                    type: string
                type: object
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
