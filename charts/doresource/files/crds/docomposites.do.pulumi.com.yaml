# Written by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: docomposites.do.pulumi.com
spec:
  group: do.pulumi.com
  names:
    kind: DoComposite
    plural: docomposites
    shortNames:
    - docomp
    singular: docomposite
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.definition
      name: DEFINITION
      type: string
    - jsonPath: .status.readyResources
      name: RESOURCES
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: READY
      type: string
    - jsonPath: .status.conditions[?(@.type=='Synced')].status
      name: SYNCED
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A group of DoResources made from a definition.
        properties:
          spec:
            description: One use of a definition.
            properties:
              definition:
                description: The definition's name.
                minLength: 1
                type: string
              parameters:
                description: The values of `${params}`.
                x-kubernetes-preserve-unknown-fields: true
              revisionRef:
                description: The revision to use, whatever the update policy.
                properties:
                  name:
                    description: The object's name.
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              updatePolicy:
                default: Automatic
                description: Whether to follow the definition, or stay on the revision first used.
                enum:
                - Automatic
                - Manual
                type: string
            required:
            - definition
            type: object
          status:
            description: How far the composite's resources are.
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
              connectionSecret:
                description: The name of the connection Secret that was last written.
                type: string
              observedGeneration:
                description: The last generation that was rendered and applied.
                format: int64
                type: integer
              outputs:
                description: The definition's outputs, with `[secret]` in place of secret values.
                x-kubernetes-preserve-unknown-fields: true
              readyResources:
                description: Ready and wanted resources, as in `2/3`.
                type: string
              resources:
                description: One entry for each template.
                items:
                  description: One resource of a composite.
                  properties:
                    id:
                      description: The provider's id for it.
                      type: string
                    name:
                      description: The template's name.
                      type: string
                    ready:
                      description: Whether it is ready.
                      type: boolean
                    resourceName:
                      description: The object's name.
                      type: string
                  required:
                  - name
                  - ready
                  - resourceName
                  type: object
                type: array
              revision:
                description: The revision in use.
                type: string
            type: object
        title: DoComposite
        type: object
    served: true
    storage: true
    subresources:
      status: {}
