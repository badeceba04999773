# Written by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: docompositedefinitions.do.pulumi.com
spec:
  group: do.pulumi.com
  names:
    kind: DoCompositeDefinition
    plural: docompositedefinitions
    shortNames:
    - docd
    singular: docompositedefinition
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.composites
      name: COMPOSITES
      type: integer
    - jsonPath: .status.conditions[?(@.type=='APIServed')].status
      name: SERVED
      type: string
    - jsonPath: .status.conditions[?(@.type=='APIServed')].reason
      name: REASON
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A template for a group of DoResources.
        properties:
          spec:
            description: A group of resources, as a template.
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
          status:
            description: How much the definition is used.
            properties:
              apiVersions:
                description: The served versions of its kind.
                items:
                  description: One served version.
                  properties:
                    deprecated:
                      description: Whether it is deprecated.
                      type: boolean
                    name:
                      description: The version.
                      type: string
                    objects:
                      description: How many objects were last written in it.
                      format: int32
                      type: integer
                  required:
                  - name
                  - objects
                  type: object
                type: array
              composites:
                description: How many composites name it.
                format: int32
                type: integer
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
            type: object
        title: DoCompositeDefinition
        type: object
    served: true
    storage: true
    subresources:
      status: {}
