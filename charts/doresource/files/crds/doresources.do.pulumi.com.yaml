# Written by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: doresources.do.pulumi.com
spec:
  group: do.pulumi.com
  names:
    kind: DoResource
    plural: doresources
    shortNames:
    - dores
    singular: doresource
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.type
      name: TYPE
      type: string
    - jsonPath: .status.id
      name: ID
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: READY
      type: string
    - jsonPath: .status.conditions[?(@.type=='Synced')].status
      name: SYNCED
      type: string
    - jsonPath: .status.conditions[?(@.type=='Synced')].reason
      name: REASON
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One resource of a Pulumi provider.
        properties:
          spec:
            description: The resource that is wanted.
            properties:
              connectionDetails:
                description: The keys of the connection Secret.
                items:
                  description: One key of the connection Secret. Give either `fromFieldPath` or `value`.
                  properties:
                    fromFieldPath:
                      description: "`status.id` or `status.outputs.<path>`. A masked output gives its real value."
                      type: string
                    name:
                      description: The key.
                      minLength: 1
                      type: string
                    value:
                      description: A fixed value.
                      type: string
                  required:
                  - name
                  type: object
                type: array
              deletionPolicy:
                default: Delete
                description: Whether deleting this object, or replacing the resource, deletes the resource.
                enum:
                - Delete
                - Orphan
                type: string
              driftPolicy:
                description: What to do about a resource that was changed from outside. Unset means `Report`.
                enum:
                - Report
                - Correct
                type: string
              initProvider:
                description: |-
                  Inputs that only a create sets. Later updates keep the values that the resource has, and
                  a change to them is not drift. Any other input overrides them.
                x-kubernetes-preserve-unknown-fields: true
              managementPolicies:
                description: What the controller may do. Unset allows everything, and an empty list pauses.
                items:
                  description: >-
                    An action that the controller may take. `LateInitialize` is accepted and has no
                    effect.
                  enum:
                  - "*"
                  - Observe
                  - Create
                  - Update
                  - Delete
                  - LateInitialize
                  type: string
                type: array
              package:
                description: |-
                  The provider's package, such as `aws@7.34.0`. It defaults to the profile's, else to the
                  token's first part.
                type: string
              properties:
                description: The resource's inputs.
                x-kubernetes-preserve-unknown-fields: true
              protect:
                description: Unless this is false, a change that replaces the resource waits for approval.
                type: boolean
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
                description: Inputs taken from other resources in this namespace, applied in order.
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
              timeouts:
                description: How long the provider may take over a change. Unset leaves it its own limits.
                properties:
                  create:
                    description: For a create.
                    pattern: ^([0-9]{1,5}[hms]){1,3}$
                    type: string
                  delete:
                    description: For a delete.
                    pattern: ^([0-9]{1,5}[hms]){1,3}$
                    type: string
                  update:
                    description: For an update.
                    pattern: ^([0-9]{1,5}[hms]){1,3}$
                    type: string
                type: object
              type:
                description: The Pulumi type token, such as `aws:s3/bucket:Bucket`. It cannot change.
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: spec.type is immutable
                  rule: self == oldSelf
              valuesFrom:
                description: Inputs taken from Secrets.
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
              writeConnectionSecretToRef:
                description: The Secret, in this namespace, that receives the connection details.
                properties:
                  name:
                    description: The object's name.
                    minLength: 1
                    type: string
                required:
                - name
                type: object
            required:
            - type
            type: object
          status:
            description: A masked view of the resource. Its full state is stored privately.
            properties:
              appliedHash:
                description: A digest of the inputs last applied, without their secret values.
                type: string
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
              engineState:
                description: A component's checkpoint, if it is small and holds no secret.
                x-kubernetes-preserve-unknown-fields: true
              id:
                description: The provider's id for the resource, or a component's URN.
                type: string
              lastHandledReconcileAt:
                description: >-
                  The last value of the annotation `crossplane.io/reconcile-requested-at` acted
                  on.
                type: string
              observedGeneration:
                description: The last generation that was synced.
                format: int64
                type: integer
              outputs:
                description: The outputs that the schema declares, with `[secret]` in place of secret values.
                x-kubernetes-preserve-unknown-fields: true
              outputsTruncated:
                description: Whether the largest outputs were left out. References still see them.
                type: boolean
              pendingReplacement:
                description: The replacement that the present spec needs, while it is held back.
                properties:
                  deleteFirst:
                    description: Whether the deletion would come before the create.
                    type: boolean
                  properties:
                    description: >-
                      The properties that force it or, of a component, the parts that would be lost.
                      At most 32.
                    items:
                      type: string
                    type: array
                type: object
              stateVersion:
                description: >-
                  The format of the privately stored state. Unset until the controller has stored
                  any.
                format: int32
                type: integer
            type: object
        title: DoResource
        type: object
    served: true
    storage: true
    subresources:
      status: {}
