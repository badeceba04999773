# Written by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: doproviders.do.pulumi.com
spec:
  group: do.pulumi.com
  names:
    kind: DoProvider
    plural: doproviders
    shortNames:
    - doprov
    singular: doprovider
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.package
      name: PACKAGE
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: READY
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: REASON
      type: string
    - jsonPath: .status.dependents
      name: DEPENDENTS
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A provider package and its credentials, for any namespace.
        properties:
          spec:
            description: A profile for the whole cluster.
            properties:
              allowedResources:
                description: |-
                  The types that may use this profile: tokens, modules such as `s3/bucket`, or `s3/*`.
                  Empty allows all.
                items:
                  type: string
                type: array
              config:
                description: >-
                  The provider's configuration, such as `region`. Its keys are those of the
                  package's schema.
                x-kubernetes-preserve-unknown-fields: true
              configFrom:
                description: >-
                  Parts of the configuration taken from Secrets, which are in the namespace of
                  the credentials.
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
              credentialFiles:
                description: Keys of that Secret that become files instead of variables.
                items:
                  description: A credential that the provider reads from a file.
                  properties:
                    key:
                      description: The key of the credentials Secret whose text the file holds.
                      minLength: 1
                      type: string
                    variable:
                      description: >-
                        The variable that holds the file's path, such as
                        `GOOGLE_APPLICATION_CREDENTIALS`.
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                      type: string
                  required:
                  - key
                  - variable
                  type: object
                type: array
              credentialKeys:
                description: Keys that the Secret must have for the profile to be ready.
                items:
                  type: string
                type: array
              credentialsSecretRef:
                description: The Secret whose keys become the provider's environment variables.
                properties:
                  name:
                    description: The object's name.
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              package:
                description: The provider's package, such as `aws@7.34.0`.
                minLength: 1
                type: string
              plugin:
                description: Where the plugin comes from, if not from its publisher on trust.
                properties:
                  checksums:
                    additionalProperties:
                      type: string
                    description: The SHA-256 of the archive in hex, for each platform such as `linux-amd64`.
                    type: object
                  mirror:
                    description: |-
                      The URL of a folder with the plugin's archives. It may hold `${NAME}`, `${VERSION}`, `${OS}`
                      and `${ARCH}`.
                    pattern: ^https?://
                    type: string
                type: object
              runner:
                description: Settings for the pods that run the provider, over those of the chart.
                properties:
                  affinity:
                    description: Further rules of placement.
                    x-kubernetes-preserve-unknown-fields: true
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations of the pod.
                    type: object
                  env:
                    description: Variables of the runner and its plugins.
                    items:
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  image:
                    description: An image that is built on the runner's.
                    type: string
                  labels:
                    additionalProperties:
                      type: string
                    description: Further labels of the pod.
                    type: object
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: Labels that a node must have.
                    type: object
                  priorityClassName:
                    description: The pod's priority class.
                    type: string
                  resources:
                    description: The container's requests and limits.
                    x-kubernetes-preserve-unknown-fields: true
                  serviceAccountName:
                    description: The service account, in the namespace where the runner runs.
                    type: string
                  tolerations:
                    description: Taints that the pod tolerates.
                    items:
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  volumeMounts:
                    description: Where the container mounts them.
                    items:
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  volumes:
                    description: Further volumes.
                    items:
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                type: object
              typedResources:
                description: Type tokens to serve as kinds of their own. Only a `DoProvider` does so.
                items:
                  type: string
                type: array
            required:
            - package
            type: object
          status:
            description: Whether the profile can be used. Resources do not wait for it.
            properties:
              conditions:
                description: What the controller last found.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              dependents:
                description: How many resources name this profile.
                format: int32
                type: integer
              lastSchemaFetchTime:
                description: When the schema of this generation and package version was first fetched.
                format: date-time
                type: string
              observedGeneration:
                description: The last generation that was checked.
                format: int64
                type: integer
              package:
                description: The package as the plugin describes itself.
                properties:
                  name:
                    description: Its name.
                    type: string
                  version:
                    description: Its version.
                    type: string
                type: object
              plugin:
                description: Whether the plugin runs.
                properties:
                  cachePath:
                    description: Where runners mount the shared plugin cache, if there is one.
                    type: string
                  ready:
                    description: Whether it could be started.
                    type: boolean
                type: object
            type: object
        title: DoProvider
        type: object
    served: true
    storage: true
    subresources:
      status: {}
