# Written by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: updates.auto.pulumi.com
spec:
  group: auto.pulumi.com
  names:
    categories:
    - pulumi
    kind: Update
    listKind: UpdateList
    plural: updates
    singular: update
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.workspaceName
      name: Workspace
      type: string
    - jsonPath: .spec.type
      name: Type
      priority: 10
      type: string
    - jsonPath: .status.startTime
      name: Start Time
      priority: 10
      type: date
    - jsonPath: .status.endTime
      name: End Time
      priority: 10
      type: date
    - jsonPath: .status.conditions[?(@.type=="Progressing")].status
      name: Progressing
      type: string
    - jsonPath: .status.conditions[?(@.type=="Failed")].status
      name: Failed
      type: string
    - jsonPath: .status.conditions[?(@.type=="Complete")].status
      name: Complete
      type: string
    - jsonPath: .status.permalink
      name: URL
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          One run of the Pulumi CLI in a Workspace. It runs once, when the Workspace is
          ready.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: >-
              One run of the Pulumi CLI in a Workspace. It runs once, when the Workspace is
              ready.
            properties:
              continueOnError:
                description: Go on with other resources after one fails. For up and destroy.
                type: boolean
              expectNoChanges:
                description: Fail if anything changes. Not for destroy.
                type: boolean
              message:
                description: A message for the stack's history.
                type: string
              outputsOnly:
                description: Instead of a refresh, only read the outputs into a Secret.
                type: boolean
              parallel:
                description: How many resource operations may run at once.
                format: int32
                type: integer
              plan:
                description: Hold an up to this saved plan.
                type: string
              previewOnly:
                description: Only report what a refresh would find.
                type: boolean
              recovery:
                description: Repair what earlier, failed runs left behind.
                properties:
                  clearPendingCreates:
                    description: >-
                      Forget resources whose creation was interrupted. Any that were in fact created
                      are orphaned.
                    type: boolean
                  deadRuns:
                    description: >-
                      Runs that are known to be dead. A lock that one of them holds is released; any
                      other is not.
                    items:
                      properties:
                        endTime:
                          description: When it was found dead.
                          format: date-time
                          type: string
                        host:
                          description: The host name of the pod that it ran in.
                          type: string
                        startTime:
                          description: When it was started.
                          format: date-time
                          type: string
                      required:
                      - host
                      - startTime
                      - endTime
                      type: object
                    type: array
                  deployed:
                    description: >-
                      The stack has been updated, so a destroy fails if it finds a new, empty one in
                      its place.
                    type: boolean
                type: object
              refresh:
                description: Refresh the state first. Not for refresh.
                type: boolean
              remove:
                description: After a destroy, remove the stack from the backend.
                type: boolean
              replace:
                description: Replace these URNs. For up and preview.
                items:
                  type: string
                type: array
              runProgram:
                description: Run the program too. For refresh and destroy.
                type: boolean
              savePlan:
                description: >-
                  Save a preview's plan, and name it in `status.plan`. A copy lasts as long as
                  this Update.
                type: boolean
              stackName:
                description: The Pulumi stack to run on.
                type: string
              target:
                description: Limit the run to these URNs.
                items:
                  type: string
                type: array
              targetDependents:
                description: Include whatever depends on `target`. Not for refresh.
                type: boolean
              timeoutSeconds:
                description: Interrupt and fail the run after this long.
                format: int32
                maximum: 2147483647.0
                minimum: 1.0
                type: integer
              ttlAfterCompleted:
                description: >-
                  How long to keep this object once it is complete, such as `24h`. The default is
                  for ever.
                type: string
              type:
                description: "`up`, `preview`, `refresh` or `destroy`."
                type: string
              workspaceName:
                description: The Workspace to run in.
                type: string
            type: object
          status:
            description: How the run is going, or how it went.
            properties:
              agent:
                description: The agent that it was handed to. No other will run it.
                properties:
                  host:
                    description: Its host name.
                    type: string
                  instance:
                    description: The id of its memory of runs.
                    type: string
                  pod:
                    description: The UID of its pod, if it has one.
                    type: string
                type: object
              changes:
                additionalProperties:
                  format: int64
                  type: integer
                description: How many resources each kind of operation touched.
                type: object
              conditions:
                description: The latest observations of its state.
                items:
                  properties:
                    lastTransitionTime:
                      description: When `status` changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    observedGeneration:
                      description: The generation observed.
                      format: int64
                      type: integer
                    reason:
                      description: Why, in one word.
                      type: string
                    status:
                      description: "`True`, `False` or `Unknown`."
                      type: string
                    type:
                      description: What is observed.
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              diff:
                description: The properties that a preview would change.
                properties:
                  configMap:
                    description: The ConfigMap that has all of them, for `fixpoint stack plan`.
                    type: string
                  digest:
                    description: The checksum of what that holds, as `sha256:<hex>`.
                    type: string
                  properties:
                    description: "At most 20: those that force a replacement, then other edits, then those of new resources."
                    items:
                      properties:
                        forcesReplacement:
                          description: Whether the resource is replaced because of it.
                          type: boolean
                        new:
                          description: >-
                            Its value afterwards, which may be `[unknown]` until then. Unset if it is
                            removed.
                          type: string
                        old:
                          description: "Its value now: the start of its JSON, or `[secret]`. Unset if it is added."
                          type: string
                        path:
                          description: The property, such as `rules[0].port`.
                          type: string
                        resource:
                          description: The resource's URN.
                          type: string
                      type: object
                    type: array
                  total:
                    description: How many there are in all.
                    format: int64
                    type: integer
                type: object
              endTime:
                description: When it ended.
                format: date-time
                type: string
              failure:
                description: What is known of its failure.
                properties:
                  deadRuns:
                    description: This run, if it died and may have left a lock.
                    items:
                      properties:
                        endTime:
                          description: When it was found dead.
                          format: date-time
                          type: string
                        host:
                          description: The host name of the pod that it ran in.
                          type: string
                        startTime:
                          description: When it was started.
                          format: date-time
                          type: string
                      required:
                      - host
                      - startTime
                      - endTime
                      type: object
                    type: array
                  pendingCreates:
                    description: >-
                      Resources whose creation was interrupted, and that may exist although the state
                      lacks them.
                    items:
                      type: string
                    type: array
                  reason:
                    description: The reason of the Update's `Failed` condition.
                    type: string
                  refreshFailed:
                    description: Whether it was to refresh first, and got no further.
                    type: boolean
                  resource:
                    description: The URN of the first resource that failed. The message is then its provider's.
                    type: string
                type: object
              location:
                description: Where the stack that it ran on is kept.
                properties:
                  backend:
                    description: The backend's URL, unless it is or holds a secret.
                    type: string
                  environment:
                    description: The ESC environments that it imports.
                    items:
                      type: string
                    type: array
                  identity:
                    description: >-
                      A keyed digest of the backend, project and stack. Unset if an earlier operator
                      ran it.
                    type: string
                  stack:
                    description: The stack's name.
                    type: string
                type: object
              message:
                description: Its message, or why it failed.
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              outputs:
                description: >-
                  The Secret that holds the outputs of a successful up. Updates of one Stack
                  share a Secret for as long as the outputs stay the same.
                type: string
              outputsOmitted:
                description: Outputs that the Secret lacks, and why.
                items:
                  type: string
                type: array
              permalink:
                description: Where the backend shows it.
                type: string
              plan:
                description: The name of the plan that it saved.
                type: string
              projectInfo:
                description: The project that it ran.
                properties:
                  name:
                    description: The project's name.
                    type: string
                  runtime:
                    description: Its language runtime.
                    type: string
                required:
                - name
                - runtime
                type: object
              resources:
                description: The first of the resources that changed, each with its operation.
                items:
                  type: string
                type: array
              startTime:
                description: When it started.
                format: date-time
                type: string
              warnings:
                description: What did not fail the run, but should be known.
                items:
                  type: string
                type: array
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
