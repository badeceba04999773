# Written by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: graphs.kro.run
spec:
  group: kro.run
  names:
    kind: Graph
    plural: graphs
    singular: graph
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: READY
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Makes, reads and patches objects as a ServiceAccount. It needs the GraphKind
          feature gate.
        properties:
          spec:
            description: Objects, and how they relate.
            properties:
              nodes:
                description: The nodes, in any order. Expressions decide which comes first.
                items:
                  description: One node. It has exactly one of `template`, `ref`, `def`, `patch` and `graph`.
                  properties:
                    def:
                      description: Values for other nodes to read. No object is read or written.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    forEach:
                      description: >-
                        Repeats the node. Each entry maps one iterator name to a list; several entries
                        give every combination.
                      items:
                        additionalProperties:
                          type: string
                        maxProperties: 1
                        minProperties: 1
                        type: object
                      type: array
                    graph:
                      description: More `nodes`, in a scope of their own. Others read them as `${ID.INNER}`.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    id:
                      description: The name by which expressions refer to this node.
                      pattern: ^[A-Za-z][A-Za-z0-9]*$
                      type: string
                    includeWhen:
                      description: Expressions that must all hold, or this node and its dependents are left out.
                      items:
                        type: string
                      type: array
                    patch:
                      description: >-
                        Fields to set on an existing object, written as a partial manifest. The object
                        is never created or deleted.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    readyWhen:
                      description: >-
                        Expressions that must all hold for the Graph to be ready. They hold no other
                        node back.
                      items:
                        type: string
                      type: array
                    ref:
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
                    template:
                      description: An object to create. String values may hold `${...}` expressions.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - id
                  type: object
                  x-kubernetes-validations:
                  - message: exactly one of template, ref, def, patch or graph must be provided
                    rule: "[has(self.template), has(self.ref), has(self.def), has(self.patch), has(self.graph)].exists_one(it, it)"
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - id
                x-kubernetes-list-type: map
              serviceAccountName:
                description: >-
                  The ServiceAccount, in the Graph's namespace, that it reads and writes as. The
                  default is `default`.
                maxLength: 253
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
            required:
            - nodes
            type: object
          status:
            description: What the controller made of a Graph.
            nullable: true
            properties:
              appliedServiceAccount:
                description: The user that it last acted as, and that its deletion acts as.
                nullable: true
                type: string
              conditions:
                description: "`Accepted`, `ResourcesConverged`, and `Ready`, which sums them up."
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
              contributions:
                description: The objects that its patches may have set fields on.
                items:
                  description: Some fields of an object that the Graph does not own.
                  properties:
                    apiVersion:
                      description: The object's group and version.
                      type: string
                    fieldManager:
                      description: The field manager that owns the fields.
                      type: string
                    kind:
                      description: The object's kind.
                      type: string
                    name:
                      description: The object's name.
                      type: string
                    namespace:
                      description: The object's namespace, if it has one.
                      type: string
                    subresource:
                      description: "`status`, if the fields are in that."
                      type: string
                  required:
                  - apiVersion
                  - fieldManager
                  - kind
                  - name
                  type: object
                type: array
              fixpoint.dev/finished-jobs:
                description: The record of its run-once Jobs that have finished.
                nullable: true
                type: string
              managedResources:
                description: The first 1,000 objects that it has applied, in the order of their nodes.
                items:
                  description: An object that a Graph has applied.
                  properties:
                    apiVersion:
                      description: Its group and version.
                      type: string
                    kind:
                      description: Its kind.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    namespace:
                      description: Its namespace, if it has one.
                      nullable: true
                      type: string
                    nodeID:
                      description: The node that made it.
                      type: string
                    uid:
                      description: Its UID, unless it was adopted.
                      nullable: true
                      type: string
                  required:
                  - apiVersion
                  - kind
                  - name
                  - nodeID
                  type: object
                type: array
            type: object
        required:
        - spec
        title: Graph
        type: object
    served: true
    storage: true
    subresources:
      status: {}
