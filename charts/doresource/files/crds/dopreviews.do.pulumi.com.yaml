# Written by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: dopreviews.do.pulumi.com
spec:
  group: do.pulumi.com
  names:
    kind: DoPreview
    plural: dopreviews
    singular: dopreview
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: REASON
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A question that changes nothing. It is answered once, and deleted after 15
          minutes.
        properties:
          spec:
            description: A question for a provider. Give either `diff` or `explain`.
            properties:
              diff:
                description: >-
                  The manifest of a resource, composite or typed object in this namespace, as it
                  would be stored.
                x-kubernetes-preserve-unknown-fields: true
              explain:
                description: The type whose inputs to list.
                properties:
                  package:
                    description: The provider's package.
                    type: string
                  providerRef:
                    description: >-
                      The profile. Without it or a package, any that serves the token's package is
                      used.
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
                  type:
                    description: The Pulumi type token.
                    minLength: 1
                    type: string
                required:
                - type
                type: object
            type: object
          status:
            description: The answer.
            properties:
              conditions:
                description: "`Ready` is true once there is an answer, and false if there can be none."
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
              inputs:
                description: The type's inputs, sorted by path.
                items:
                  description: One input of a type.
                  properties:
                    description:
                      description: The start of its description.
                      type: string
                    path:
                      description: Such as `rules[].port`.
                      type: string
                    required:
                      description: Whether it must be given, if what holds it is.
                      type: boolean
                    secret:
                      description: Whether its value is always secret.
                      type: boolean
                    type:
                      description: Such as `[]string`.
                      type: string
                  required:
                  - path
                  - type
                  type: object
                type: array
              omitted:
                description: How many changes or inputs were left out, beyond the first 500.
                format: int32
                type: integer
              resources:
                description: What would happen to each resource.
                items:
                  description: What would happen to one resource.
                  properties:
                    action:
                      description: >-
                        What would be done. `Unknown` depends on something else, and `Invalid` would be
                        refused.
                      enum:
                      - None
                      - Create
                      - Update
                      - Replace
                      - Delete
                      - Unknown
                      - Invalid
                      type: string
                    changes:
                      description: The properties that would change.
                      items:
                        description: A change to one property. Values are JSON of at most 200 bytes, or `[secret]`.
                        properties:
                          after:
                            description: Its new value, if it has one.
                            type: string
                          before:
                            description: Its present value, if it has one.
                            type: string
                          path:
                            description: The property, or a component's part.
                            type: string
                          replaces:
                            description: Whether this change forces a replacement.
                            type: boolean
                        required:
                        - path
                        type: object
                      type: array
                    message:
                      description: What else there is to know.
                      type: string
                    name:
                      description: The name of its `DoResource`.
                      type: string
                    type:
                      description: Its Pulumi type token.
                      type: string
                  required:
                  - action
                  - name
                  - type
                  type: object
                type: array
            type: object
        title: DoPreview
        type: object
    served: true
    storage: true
    subresources:
      status: {}
