# Written by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: graphrevisions.internal.kro.run
spec:
  group: internal.kro.run
  names:
    kind: GraphRevision
    plural: graphrevisions
    shortNames:
    - gr
    singular: graphrevision
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.snapshot.name
      name: RGD
      priority: 1
      type: string
    - jsonPath: .spec.revision
      name: REVISION
      type: integer
    - jsonPath: .metadata.labels.kro\.run/graph-revision-hash
      name: HASH
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: READY
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One accepted version of a ResourceGraphDefinition. The controller writes these.
        properties:
          spec:
            description: One accepted version of a definition. It cannot be changed.
            properties:
              revision:
                description: Its place in the definition's history, from 1.
                format: int64
                minimum: 1.0
                type: integer
              snapshot:
                description: The definition as it was.
                properties:
                  generation:
                    description: The definition's generation.
                    format: int64
                    type: integer
                  name:
                    description: The definition's name.
                    type: string
                  spec:
                    description: The definition's spec.
                    properties:
                      resources:
                        description: >-
                          What each instance creates or reads. Expressions decide the order; position
                          only breaks ties.
                        items:
                          description: "One node of the graph: an object to create, a collection of them, or existing objects to read."
                          properties:
                            externalRef:
                              description: Existing objects to read and watch. They are never written.
                              nullable: true
                              properties:
                                apiVersion:
                                  description: The objects' group and version, such as `apps/v1`.
                                  type: string
                                kind:
                                  description: The objects' kind.
                                  type: string
                                metadata:
                                  description: Which objects are meant. Values may hold `${...}` expressions.
                                  properties:
                                    name:
                                      description: The name of one object. The instance waits until it exists.
                                      minLength: 1
                                      nullable: true
                                      type: string
                                    namespace:
                                      description: >-
                                        Where to look. Without it, a name is looked for in the instance's namespace and
                                        a selector in all.
                                      nullable: true
                                      type: string
                                    selector:
                                      description: Labels that select a list of objects, which may be empty.
                                      nullable: true
                                      properties:
                                        matchExpressions:
                                          description: Further requirements.
                                          items:
                                            description: A requirement on one label.
                                            properties:
                                              key:
                                                description: The label's key.
                                                type: string
                                              operator:
                                                description: One of `In`, `NotIn`, `Exists` and `DoesNotExist`.
                                                type: string
                                              values:
                                                description: The values for `In` and `NotIn`.
                                                items:
                                                  type: string
                                                type: array
                                                x-kubernetes-list-type: atomic
                                            required:
                                            - key
                                            - operator
                                            type: object
                                          type: array
                                          x-kubernetes-list-type: atomic
                                        matchLabels:
                                          additionalProperties:
                                            type: string
                                          description: Labels that must have exactly these values.
                                          type: object
                                      type: object
                                      x-kubernetes-map-type: atomic
                                  type: object
                                  x-kubernetes-validations:
                                  - message: exactly one of name or selector must be provided
                                    rule: has(self.name) != has(self.selector)
                              required:
                              - apiVersion
                              - kind
                              - metadata
                              type: object
                            forEach:
                              description: >-
                                Repeats the template. Each entry maps one iterator name to a list; several
                                entries give every combination.
                              items:
                                additionalProperties:
                                  type: string
                                maxProperties: 1
                                minProperties: 1
                                type: object
                              type: array
                            id:
                              description: The name by which expressions refer to this resource, in lower camel case.
                              type: string
                            includeWhen:
                              description: >-
                                Expressions that must all hold, or this resource and its dependents are left
                                out.
                              items:
                                type: string
                              type: array
                            readyWhen:
                              description: >-
                                Expressions over the live object that must all hold before its dependents are
                                created.
                              items:
                                type: string
                              type: array
                            template:
                              description: The object to create. String values may hold `${...}` expressions.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - id
                          type: object
                          x-kubernetes-validations:
                          - message: exactly one of template or externalRef must be provided
                            rule: has(self.template) != has(self.externalRef)
                        type: array
                      rollout:
                        description: How a new revision reaches the instances.
                        nullable: true
                        properties:
                          maxUnavailable:
                            description: |-
                              Under `Progressive`, how many instances may have the newest revision and not be ready: a number, or a percentage
                              of all such as `10%`. The default is 1.
                            nullable: true
                            x-kubernetes-int-or-string: true
                          paused:
                            description: Leaves each instance on its revision for now.
                            nullable: true
                            type: boolean
                          progressDeadlineSeconds:
                            description: >-
                              How long a rollout may go without progress before it is reported as halted. The
                              default is 600.
                            format: int32
                            minimum: 1.0
                            nullable: true
                            type: integer
                          strategy:
                            description: |-
                              `Latest`, the default, moves all instances at once. `Manual` leaves each on its revision. `Progressive` moves a
                              few at a time, and halts when they do not get ready.
                            enum:
                            - Latest
                            - Manual
                            - Progressive
                            type: string
                          waveLabel:
                            description: >-
                              Under `Progressive`, the label whose value puts an instance into a wave.
                              Instances without it go last.
                            nullable: true
                            type: string
                          waves:
                            description: The values of `waveLabel`, in order. A wave starts when all before it are ready.
                            items:
                              type: string
                            maxItems: 100
                            type: array
                        type: object
                      schema:
                        description: "The kind to create: its names, its `spec` fields and its `status` fields."
                        properties:
                          additionalPrinterColumns:
                            description: Columns for `kubectl get`, in place of State, Ready and Age.
                            items:
                              description: A column that `kubectl get` shows.
                              properties:
                                description:
                                  description: What the column shows.
                                  nullable: true
                                  type: string
                                format:
                                  description: An OpenAPI format that refines the type.
                                  nullable: true
                                  type: string
                                jsonPath:
                                  description: Where the value is in an instance, such as `.spec.replicas`.
                                  type: string
                                name:
                                  description: The column's heading.
                                  type: string
                                priority:
                                  description: Above 0, the column appears only with `-o wide`.
                                  format: int32
                                  nullable: true
                                  type: integer
                                type:
                                  description: One of `string`, `integer`, `number`, `boolean` and `date`.
                                  type: string
                              required:
                              - jsonPath
                              - name
                              - type
                              type: object
                            type: array
                          apiVersion:
                            description: >-
                              The kind's version, without a group, such as `v1alpha1`. To change it, list the
                              old one in `previousVersions`.
                            maxLength: 63
                            pattern: ^v[0-9]+(alpha[0-9]+|beta[0-9]+)?$
                            type: string
                          categories:
                            description: Groups of kinds that this one joins in kubectl, such as `all`.
                            items:
                              maxLength: 63
                              pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            maxItems: 32
                            type: array
                            x-kubernetes-list-type: set
                          group:
                            default: kro.run
                            description: The kind's API group. Cannot be changed.
                            type: string
                            x-kubernetes-validations:
                            - message: group is immutable
                              rule: self == oldSelf
                          kind:
                            description: The kind's name, such as `WebApp`. Cannot be changed.
                            pattern: ^[A-Z][a-zA-Z0-9]{0,62}$
                            type: string
                            x-kubernetes-validations:
                            - message: kind is immutable
                              rule: self == oldSelf
                          metadata:
                            description: Labels and annotations for the generated CRD.
                            nullable: true
                            properties:
                              annotations:
                                additionalProperties:
                                  type: string
                                description: Annotations for the CRD.
                                type: object
                              labels:
                                additionalProperties:
                                  type: string
                                description: Labels for the CRD.
                                type: object
                            type: object
                          previousVersions:
                            description: Older versions of the kind that are still served.
                            items:
                              description: >-
                                An older version of the kind. Nothing is converted, so it must accept all that
                                the newest stores.
                              properties:
                                apiVersion:
                                  description: The version, without a group.
                                  maxLength: 63
                                  pattern: ^v[0-9]+(alpha[0-9]+|beta[0-9]+)?$
                                  type: string
                                deprecated:
                                  description: Whether the API server warns those who use it.
                                  nullable: true
                                  type: boolean
                                spec:
                                  description: >-
                                    The fields of its `spec`, in SimpleSchema. By default, those of the newest
                                    version.
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              required:
                              - apiVersion
                              type: object
                            maxItems: 10
                            type: array
                          scope:
                            default: Namespaced
                            description: Whether instances live in a namespace. Cannot be changed.
                            enum:
                            - Namespaced
                            - Cluster
                            type: string
                            x-kubernetes-validations:
                            - message: scope is immutable
                              rule: self == oldSelf
                          shortNames:
                            description: Abbreviations of the kind for kubectl.
                            items:
                              maxLength: 63
                              pattern: ^[a-z]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            maxItems: 32
                            type: array
                            x-kubernetes-list-type: set
                          spec:
                            description: "The fields of an instance's `spec`, in SimpleSchema, such as `replicas: integer | default=1`."
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          status:
                            description: >-
                              The fields of an instance's `status`, each an expression. Their types are
                              inferred.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          types:
                            description: Named SimpleSchema types for use in `spec`.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - apiVersion
                        - kind
                        type: object
                        x-kubernetes-validations:
                        - message: apiVersion is immutable, unless previousVersions lists the old one
                          rule: >-
                            self.apiVersion == oldSelf.apiVersion || (has(self.previousVersions) &&
                            self.previousVersions.exists(it, it.apiVersion == oldSelf.apiVersion))
                      serviceAccountName:
                        description: |-
                          The ServiceAccount that reads and writes the instances' resources, in place of the controller. Once accepted, it
                          applies to every revision.
                        maxLength: 253
                        nullable: true
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      serviceAccountNamespace:
                        description: >-
                          The namespace of that ServiceAccount. By default, each instance uses the one in
                          its own namespace.
                        maxLength: 63
                        nullable: true
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - schema
                    type: object
                required:
                - generation
                - name
                - spec
                type: object
            required:
            - revision
            - snapshot
            type: object
            x-kubernetes-validations:
            - message: spec is immutable
              rule: self == oldSelf
          status:
            description: The outcome of compiling a definition.
            nullable: true
            properties:
              conditions:
                description: What holds and what does not. `Ready` comes last, and sums up the others.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    observedGeneration:
                      description: The generation that it speaks of.
                      format: int64
                      minimum: 0.0
                      type: integer
                    reason:
                      description: Why, for programs.
                      type: string
                    status:
                      description: "`True`, `False` or `Unknown`."
                      type: string
                    type:
                      description: What the condition is about.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
              resources:
                description: The resources that depend on others.
                items:
                  properties:
                    dependencies:
                      description: The resources that its expressions mention.
                      items:
                        properties:
                          id:
                            description: The other resource's id.
                            type: string
                        type: object
                      type: array
                    id:
                      description: The resource's id.
                      type: string
                  type: object
                type: array
              topologicalOrder:
                description: The resources' ids, each after those that it depends on.
                items:
                  type: string
                type: array
            type: object
        title: GraphRevision
        type: object
    selectableFields:
    - jsonPath: .spec.snapshot.name
    served: true
    storage: true
    subresources:
      status: {}
