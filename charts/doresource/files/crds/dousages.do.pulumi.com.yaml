# Written by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: dousages.do.pulumi.com
spec:
  group: do.pulumi.com
  names:
    kind: DoUsage
    plural: dousages
    shortNames:
    - douse
    singular: dousage
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.of.name
      name: OF
      type: string
    - jsonPath: .spec.reason
      name: REASON
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Blocks the deletion of a DoResource while it exists.
        properties:
          spec:
            description: A use of a resource that references do not show.
            properties:
              of:
                description: The resource in use.
                properties:
                  name:
                    description: Its name. It cannot change.
                    minLength: 1
                    type: string
                    x-kubernetes-validations:
                    - message: spec.of.name is immutable
                      rule: self == oldSelf
                required:
                - name
                type: object
              reason:
                description: Why, as shown on the resource while its deletion waits.
                type: string
            required:
            - of
            type: object
        title: DoUsage
        type: object
    served: true
    storage: true
