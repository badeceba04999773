# Written by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: docompositedefinitionrevisions.do.pulumi.com
spec:
  group: do.pulumi.com
  names:
    kind: DoCompositeDefinitionRevision
    plural: docompositedefinitionrevisions
    shortNames:
    - docdrev
    singular: docompositedefinitionrevision
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.definitionName
      name: DEFINITION
      type: string
    - jsonPath: .spec.revision
      name: REVISION
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: An immutable snapshot of a DoCompositeDefinition.
        properties:
          spec:
            description: A definition as it once was.
            properties:
              definition:
                description: The definition's spec.
                properties:
                  api:
                    description: A kind of its own under which to serve the template.
                    properties:
                      deprecatedVersions:
                        description: Older versions that are still served, with the same schema.
                        items:
                          type: string
                        type: array
                        x-kubernetes-list-type: set
                      group:
                        description: >-
                          Its API group. Any but the default, `typed.do.pulumi.com`, must be allowed at
                          installation.
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+$
                        type: string
                      kind:
                        description: Its name.
                        pattern: ^[A-Z][A-Za-z0-9]*$
                        type: string
                      parametersSchema:
                        description: The OpenAPI schema of the parameters, which become the kind's spec.
                        x-kubernetes-preserve-unknown-fields: true
                      plural:
                        description: Its plural, if English spelling does not give it.
                        type: string
                      version:
                        description: The version that is stored. The default is `v1alpha1`.
                        pattern: ^v[0-9]+((alpha|beta)[0-9]+)?$
                        type: string
                    required:
                    - kind
                    type: object
                    x-kubernetes-validations:
                    - message: spec.api.kind is immutable
                      rule: self.kind == oldSelf.kind
                    - message: spec.api.plural is immutable
                      rule: >-
                        has(self.plural) == has(oldSelf.plural) && (!has(self.plural) || self.plural ==
                        oldSelf.plural)
                    - message: spec.api.group is immutable
                      rule: >-
                        has(self.group) == has(oldSelf.group) && (!has(self.group) || self.group ==
                        oldSelf.group)
                  connectionSecret:
                    description: The Secret that each composite writes in its namespace.
                    properties:
                      data:
                        additionalProperties:
                          type: string
                        description: >-
                          Its keys. Each value is text with expressions, which give secret outputs their
                          real values.
                        type: object
                      name:
                        description: Its name. It may use `params` and `self`.
                        minLength: 1
                        type: string
                    required:
                    - data
                    - name
                    type: object
                  outputs:
                    additionalProperties:
                      type: string
                    description: >-
                      What each composite shows in `status.outputs`. Each value is text with
                      expressions.
                    type: object
                  resources:
                    description: The resources of each composite.
                    items:
                      description: One resource of a composite.
                      properties:
                        deletionPolicy:
                          description: Whether deleting the child deletes the resource.
                          enum:
                          - Delete
                          - Orphan
                          type: string
                        externalName:
                          description: The id of an existing resource to adopt. It may use `params` and `self`.
                          type: string
                        initProvider:
                          description: Inputs that only a create sets. They may use `params` and `self`.
                          x-kubernetes-preserve-unknown-fields: true
                        name:
                          description: "Its name within the composite: a DNS label."
                          pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                          type: string
                        package:
                          description: The provider's package.
                          type: string
                        properties:
                          description: |-
                            The inputs. Strings may hold `${params.<path>}`, `${self.name}`, `${self.namespace}`,
                            `${resources.<name>.id}` and `${resources.<name>.outputs.<path>}`.
                          x-kubernetes-preserve-unknown-fields: true
                        providerRef:
                          description: The profile that supplies the package and credentials.
                          properties:
                            kind:
                              default: DoProvider
                              description: Its kind.
                              enum:
                              - DoProvider
                              - DoProviderConfig
                              type: string
                            name:
                              description: Its name.
                              minLength: 1
                              type: string
                          required:
                          - name
                          type: object
                        references:
                          description: |-
                            Inputs taken from other resources. A `from.name` is that of another template, or else of a
                            `DoResource` in the namespace, and may then use `params` and `self`.
                          items:
                            description: An input taken from another resource.
                            properties:
                              from:
                                description: Where the value comes from.
                                properties:
                                  fieldPath:
                                    description: "`status.id`, `status.outputs` or `status.outputs.<path>`."
                                    minLength: 1
                                    type: string
                                  name:
                                    description: The other resource's name.
                                    minLength: 1
                                    type: string
                                required:
                                - fieldPath
                                - name
                                type: object
                              template:
                                description: Text to write instead, in which `${value}` stands for the value.
                                type: string
                              toPath:
                                description: Where in the properties the value goes, such as `rules[0].tags["a.b"]`.
                                minLength: 1
                                type: string
                            required:
                            - from
                            - toPath
                            type: object
                          type: array
                        renamedFrom:
                          description: >-
                            The name that it had before. A composite that has a resource of that name keeps
                            it.
                          type: string
                        type:
                          description: The Pulumi type token. Changing it replaces the resource, once that is approved.
                          minLength: 1
                          type: string
                        valuesFrom:
                          description: Inputs taken from Secrets. Their names and keys may use `params` and `self`.
                          items:
                            description: An input taken from a Secret.
                            properties:
                              secretKeyRef:
                                description: The Secret, in the namespace where runners run.
                                properties:
                                  key:
                                    description: The key.
                                    minLength: 1
                                    type: string
                                  name:
                                    description: The Secret's name.
                                    minLength: 1
                                    type: string
                                required:
                                - key
                                - name
                                type: object
                              toPath:
                                description: Where in the properties the value goes.
                                minLength: 1
                                type: string
                            required:
                            - secretKeyRef
                            - toPath
                            type: object
                          type: array
                      required:
                      - name
                      - type
                      type: object
                    minItems: 1
                    type: array
                required:
                - resources
                type: object
                x-kubernetes-validations:
                - message: spec.api cannot be removed once set; delete the definition instead
                  rule: "!has(oldSelf.api) || has(self.api)"
              definitionName:
                description: The definition's name.
                minLength: 1
                type: string
              revision:
                description: The snapshot's number, counted from 1.
                format: int64
                minimum: 1.0
                type: integer
            required:
            - definition
            - definitionName
            - revision
            type: object
            x-kubernetes-validations:
            - message: revisions are immutable
              rule: self == oldSelf
        title: DoCompositeDefinitionRevision
        type: object
    served: true
    storage: true
