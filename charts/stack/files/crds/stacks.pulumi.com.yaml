# Written by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: stacks.pulumi.com
spec:
  group: pulumi.com
  names:
    categories:
    - pulumi
    kind: Stack
    listKind: StackList
    plural: stacks
    singular: stack
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.stack
      name: Stack
      priority: 10
      type: string
    - jsonPath: .status.lastUpdate.state
      name: Last Update
      type: string
    - jsonPath: .status.lastUpdate.lastResyncTime
      name: Age
      type: date
    - jsonPath: .status.lastUpdate.lastAttemptedCommit
      name: Last Commit
      priority: 10
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Reconciling")].reason
      name: Reconciling
      type: string
    - jsonPath: .status.conditions[?(@.type=="Stalled")].reason
      name: Stalled
      type: string
    - jsonPath: .status.lastUpdate.permalink
      name: Permalink
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: "A Pulumi stack to keep deployed: where its program is, how to configure it, and when to run it."
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: "A Pulumi stack to keep deployed: where its program is, how to configure it, and when to run it."
            properties:
              accessTokenSecret:
                description: A Secret whose key `accessToken` becomes `PULUMI_ACCESS_TOKEN`.
                type: string
              backend:
                description: The state backend's URL. The default is Pulumi Cloud.
                type: string
              branch:
                description: The branch or tag to follow, by short or full name.
                type: string
              clearPendingCreates:
                description: >-
                  Make a resource again whose creation was interrupted, instead of stalling. If
                  it was in fact created, the first is orphaned.
                type: boolean
              commit:
                description: The commit to deploy.
                type: string
              config:
                description: Stack configuration. Values may be any JSON.
                x-kubernetes-preserve-unknown-fields: true
              configRef:
                additionalProperties:
                  description: One key of a ConfigMap.
                  properties:
                    json:
                      description: Read the value as JSON instead of as a string.
                      type: boolean
                    key:
                      description: The key within it.
                      type: string
                    name:
                      description: The ConfigMap's name.
                      type: string
                  required:
                  - name
                  - key
                  type: object
                description: Stack configuration held in ConfigMaps. A changed value causes one run.
                type: object
              continueResyncOnCommitMatch:
                description: Run again every `resyncFrequencySeconds`, even if nothing has changed.
                type: boolean
              destroyOnFinalize:
                description: >-
                  Destroy the stack's resources when this object is deleted, if it ever started
                  an update.
                type: boolean
              driftDetection:
                description: >-
                  Compare the state with the real resources from time to time, without changing
                  either.
                properties:
                  action:
                    description: "`Report` only reports drift, and is the default. `Plan` also plans its repair, which runs once it is approved, whatever `requireApproval` says."
                    enum:
                    - Report
                    - Plan
                    type: string
                  intervalSeconds:
                    description: The time between checks. The default is an hour.
                    format: int32
                    maximum: 2147483647.0
                    minimum: 1.0
                    type: integer
                type: object
              envRefs:
                additionalProperties:
                  description: A value given in place, or held in a Secret.
                  properties:
                    env:
                      description: "Refused: the controller's environment is not for Stacks to read."
                      properties:
                        name:
                          description: The name.
                          type: string
                      required:
                      - name
                      type: object
                    filesystem:
                      description: "Refused: the controller's files are not for Stacks to read."
                      properties:
                        path:
                          description: A path.
                          type: string
                      required:
                      - path
                      type: object
                    literal:
                      description: The value, for type `Literal`.
                      properties:
                        value:
                          description: The value.
                          type: string
                      required:
                      - value
                      type: object
                    secret:
                      description: Where the value is, for type `Secret`.
                      properties:
                        key:
                          description: The key within it.
                          type: string
                        name:
                          description: The Secret's name.
                          type: string
                        namespace:
                          description: If set, it must be the Stack's own namespace.
                          type: string
                      required:
                      - name
                      - key
                      type: object
                    type:
                      description: "`Literal` or `Secret`. `Env` and `FS` are refused."
                      type: string
                  required:
                  - type
                  type: object
                description: >-
                  Environment variables for the CLI. A rotated value reaches the next run, and
                  causes none.
                type: object
              envSecrets:
                description: Secrets whose keys become environment variables.
                items:
                  type: string
                type: array
              environment:
                description: Pulumi ESC environments to import.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              envs:
                description: ConfigMaps whose keys become environment variables.
                items:
                  type: string
                type: array
              expectNoRefreshChanges:
                description: Ignored.
                type: boolean
              fluxSource:
                description: A Flux source to deploy, unless a git field is set.
                properties:
                  dir:
                    description: The project's folder within the artifact.
                    type: string
                  sourceRef:
                    description: An object in this namespace that has `status.artifact`.
                    properties:
                      apiVersion:
                        description: Such as `source.toolkit.fluxcd.io/v1`.
                        type: string
                      kind:
                        description: Such as `GitRepository`.
                        type: string
                      name:
                        description: The object's name.
                        type: string
                    required:
                    - apiVersion
                    - kind
                    - name
                    type: object
                required:
                - sourceRef
                type: object
              gitAuth:
                description: Git credentials, each of type `Secret`.
                properties:
                  accessToken:
                    description: A token, sent as the password of user `git`.
                    properties:
                      env:
                        description: "Refused: the controller's environment is not for Stacks to read."
                        properties:
                          name:
                            description: The name.
                            type: string
                        required:
                        - name
                        type: object
                      filesystem:
                        description: "Refused: the controller's files are not for Stacks to read."
                        properties:
                          path:
                            description: A path.
                            type: string
                        required:
                        - path
                        type: object
                      literal:
                        description: The value, for type `Literal`.
                        properties:
                          value:
                            description: The value.
                            type: string
                        required:
                        - value
                        type: object
                      secret:
                        description: Where the value is, for type `Secret`.
                        properties:
                          key:
                            description: The key within it.
                            type: string
                          name:
                            description: The Secret's name.
                            type: string
                          namespace:
                            description: If set, it must be the Stack's own namespace.
                            type: string
                        required:
                        - name
                        - key
                        type: object
                      type:
                        description: "`Literal` or `Secret`. `Env` and `FS` are refused."
                        type: string
                    required:
                    - type
                    type: object
                  basicAuth:
                    description: A user name and password.
                    properties:
                      password:
                        description: The password.
                        properties:
                          env:
                            description: "Refused: the controller's environment is not for Stacks to read."
                            properties:
                              name:
                                description: The name.
                                type: string
                            required:
                            - name
                            type: object
                          filesystem:
                            description: "Refused: the controller's files are not for Stacks to read."
                            properties:
                              path:
                                description: A path.
                                type: string
                            required:
                            - path
                            type: object
                          literal:
                            description: The value, for type `Literal`.
                            properties:
                              value:
                                description: The value.
                                type: string
                            required:
                            - value
                            type: object
                          secret:
                            description: Where the value is, for type `Secret`.
                            properties:
                              key:
                                description: The key within it.
                                type: string
                              name:
                                description: The Secret's name.
                                type: string
                              namespace:
                                description: If set, it must be the Stack's own namespace.
                                type: string
                            required:
                            - name
                            - key
                            type: object
                          type:
                            description: "`Literal` or `Secret`. `Env` and `FS` are refused."
                            type: string
                        required:
                        - type
                        type: object
                      userName:
                        description: The user name.
                        properties:
                          env:
                            description: "Refused: the controller's environment is not for Stacks to read."
                            properties:
                              name:
                                description: The name.
                                type: string
                            required:
                            - name
                            type: object
                          filesystem:
                            description: "Refused: the controller's files are not for Stacks to read."
                            properties:
                              path:
                                description: A path.
                                type: string
                            required:
                            - path
                            type: object
                          literal:
                            description: The value, for type `Literal`.
                            properties:
                              value:
                                description: The value.
                                type: string
                            required:
                            - value
                            type: object
                          secret:
                            description: Where the value is, for type `Secret`.
                            properties:
                              key:
                                description: The key within it.
                                type: string
                              name:
                                description: The Secret's name.
                                type: string
                              namespace:
                                description: If set, it must be the Stack's own namespace.
                                type: string
                            required:
                            - name
                            - key
                            type: object
                          type:
                            description: "`Literal` or `Secret`. `Env` and `FS` are refused."
                            type: string
                        required:
                        - type
                        type: object
                    required:
                    - userName
                    - password
                    type: object
                  githubApp:
                    description: A GitHub App installation.
                    properties:
                      appID:
                        description: The app's id.
                        properties:
                          env:
                            description: "Refused: the controller's environment is not for Stacks to read."
                            properties:
                              name:
                                description: The name.
                                type: string
                            required:
                            - name
                            type: object
                          filesystem:
                            description: "Refused: the controller's files are not for Stacks to read."
                            properties:
                              path:
                                description: A path.
                                type: string
                            required:
                            - path
                            type: object
                          literal:
                            description: The value, for type `Literal`.
                            properties:
                              value:
                                description: The value.
                                type: string
                            required:
                            - value
                            type: object
                          secret:
                            description: Where the value is, for type `Secret`.
                            properties:
                              key:
                                description: The key within it.
                                type: string
                              name:
                                description: The Secret's name.
                                type: string
                              namespace:
                                description: If set, it must be the Stack's own namespace.
                                type: string
                            required:
                            - name
                            - key
                            type: object
                          type:
                            description: "`Literal` or `Secret`. `Env` and `FS` are refused."
                            type: string
                        required:
                        - type
                        type: object
                      installationID:
                        description: The id of its installation on the repository's owner.
                        properties:
                          env:
                            description: "Refused: the controller's environment is not for Stacks to read."
                            properties:
                              name:
                                description: The name.
                                type: string
                            required:
                            - name
                            type: object
                          filesystem:
                            description: "Refused: the controller's files are not for Stacks to read."
                            properties:
                              path:
                                description: A path.
                                type: string
                            required:
                            - path
                            type: object
                          literal:
                            description: The value, for type `Literal`.
                            properties:
                              value:
                                description: The value.
                                type: string
                            required:
                            - value
                            type: object
                          secret:
                            description: Where the value is, for type `Secret`.
                            properties:
                              key:
                                description: The key within it.
                                type: string
                              name:
                                description: The Secret's name.
                                type: string
                              namespace:
                                description: If set, it must be the Stack's own namespace.
                                type: string
                            required:
                            - name
                            - key
                            type: object
                          type:
                            description: "`Literal` or `Secret`. `Env` and `FS` are refused."
                            type: string
                        required:
                        - type
                        type: object
                      privateKey:
                        description: The app's RSA key, in PEM.
                        properties:
                          env:
                            description: "Refused: the controller's environment is not for Stacks to read."
                            properties:
                              name:
                                description: The name.
                                type: string
                            required:
                            - name
                            type: object
                          filesystem:
                            description: "Refused: the controller's files are not for Stacks to read."
                            properties:
                              path:
                                description: A path.
                                type: string
                            required:
                            - path
                            type: object
                          literal:
                            description: The value, for type `Literal`.
                            properties:
                              value:
                                description: The value.
                                type: string
                            required:
                            - value
                            type: object
                          secret:
                            description: Where the value is, for type `Secret`.
                            properties:
                              key:
                                description: The key within it.
                                type: string
                              name:
                                description: The Secret's name.
                                type: string
                              namespace:
                                description: If set, it must be the Stack's own namespace.
                                type: string
                            required:
                            - name
                            - key
                            type: object
                          type:
                            description: "`Literal` or `Secret`. `Env` and `FS` are refused."
                            type: string
                        required:
                        - type
                        type: object
                    required:
                    - appID
                    - installationID
                    - privateKey
                    type: object
                  sshAuth:
                    description: An SSH key.
                    properties:
                      password:
                        description: The key's passphrase.
                        properties:
                          env:
                            description: "Refused: the controller's environment is not for Stacks to read."
                            properties:
                              name:
                                description: The name.
                                type: string
                            required:
                            - name
                            type: object
                          filesystem:
                            description: "Refused: the controller's files are not for Stacks to read."
                            properties:
                              path:
                                description: A path.
                                type: string
                            required:
                            - path
                            type: object
                          literal:
                            description: The value, for type `Literal`.
                            properties:
                              value:
                                description: The value.
                                type: string
                            required:
                            - value
                            type: object
                          secret:
                            description: Where the value is, for type `Secret`.
                            properties:
                              key:
                                description: The key within it.
                                type: string
                              name:
                                description: The Secret's name.
                                type: string
                              namespace:
                                description: If set, it must be the Stack's own namespace.
                                type: string
                            required:
                            - name
                            - key
                            type: object
                          type:
                            description: "`Literal` or `Secret`. `Env` and `FS` are refused."
                            type: string
                        required:
                        - type
                        type: object
                      sshPrivateKey:
                        description: The private key.
                        properties:
                          env:
                            description: "Refused: the controller's environment is not for Stacks to read."
                            properties:
                              name:
                                description: The name.
                                type: string
                            required:
                            - name
                            type: object
                          filesystem:
                            description: "Refused: the controller's files are not for Stacks to read."
                            properties:
                              path:
                                description: A path.
                                type: string
                            required:
                            - path
                            type: object
                          literal:
                            description: The value, for type `Literal`.
                            properties:
                              value:
                                description: The value.
                                type: string
                            required:
                            - value
                            type: object
                          secret:
                            description: Where the value is, for type `Secret`.
                            properties:
                              key:
                                description: The key within it.
                                type: string
                              name:
                                description: The Secret's name.
                                type: string
                              namespace:
                                description: If set, it must be the Stack's own namespace.
                                type: string
                            required:
                            - name
                            - key
                            type: object
                          type:
                            description: "`Literal` or `Secret`. `Env` and `FS` are refused."
                            type: string
                        required:
                        - type
                        type: object
                    required:
                    - sshPrivateKey
                    type: object
                type: object
              gitAuthSecret:
                description: "A Secret with git credentials, which outranks `gitAuth`: `sshPrivateKey` with an optional `password`, else `accessToken`, else `username` and `password`."
                type: string
              historyLimit:
                description: >-
                  How many Updates to keep. The default is 10. Those that the status names are
                  always kept.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              paths:
                description: >-
                  Files and folders, from the repository's root. A commit on `branch` that
                  changes none of them causes no run. `*`, `?`, `[a-z]` and `**` are wildcards, and a
                  leading `!` excludes.
                items:
                  maxLength: 1024
                  type: string
                maxItems: 100
                type: array
              prerequisites:
                description: >-
                  Stacks in this namespace that must be up to date before this one runs. It runs
                  again when their outputs change.
                items:
                  properties:
                    name:
                      description: The other Stack's name.
                      type: string
                    requirement:
                      description: What is asked of it beyond success.
                      properties:
                        succeededWithinDuration:
                          description: >-
                            If its success is older than this duration, such as `10m`, it is asked to run
                            again first.
                          type: string
                      type: object
                  required:
                  - name
                  type: object
                type: array
              preview:
                description: Only preview; never change anything.
                type: boolean
              programRef:
                description: A Program to deploy, unless another source is set.
                properties:
                  name:
                    description: The name.
                    type: string
                required:
                - name
                type: object
              projectRepo:
                description: "A git repository's URL: HTTP, HTTPS, SSH or scp-style. Needs `branch` or `commit`."
                type: string
              refresh:
                description: Refresh the state in every update and preview.
                type: boolean
              repoDir:
                description: The project's folder within the repository.
                type: string
              requireApproval:
                description: >-
                  Preview first, and update only when the annotation `fixpoint.dev/approved-plan`
                  names `status.plan.id`. A plan that changes no resource needs no approval.
                type: boolean
              resyncFrequencySeconds:
                description: >-
                  How often a branch is polled and, if asked for, the stack is run again. From 0
                  to 60 means 60. A negative number turns both off.
                format: int64
                type: integer
              retryLimit:
                description: >-
                  Stop for good after this many retries with the same inputs. The default is to
                  keep trying, ever more slowly.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              retryMaxBackoffDurationSeconds:
                description: The longest wait between retries. The default is a day.
                format: int64
                type: integer
              retryOnUpdateConflict:
                description: "Ignored: conflicts are always retried."
                type: boolean
              runProgram:
                description: >-
                  Run the program during drift checks and that destroy, which then needs the
                  source.
                type: boolean
              runTimeoutSeconds:
                description: Interrupt and fail a run that lasts longer than this. The default is no limit.
                format: int32
                maximum: 2147483647.0
                minimum: 1.0
                type: integer
              secrets:
                additionalProperties:
                  type: string
                description: Secret configuration, in clear in this object. Prefer `secretsRef`.
                type: object
              secretsProvider:
                description: The secrets provider with which a missing stack is created.
                type: string
              secretsRef:
                additionalProperties:
                  description: A value given in place, or held in a Secret.
                  properties:
                    env:
                      description: "Refused: the controller's environment is not for Stacks to read."
                      properties:
                        name:
                          description: The name.
                          type: string
                      required:
                      - name
                      type: object
                    filesystem:
                      description: "Refused: the controller's files are not for Stacks to read."
                      properties:
                        path:
                          description: A path.
                          type: string
                      required:
                      - path
                      type: object
                    literal:
                      description: The value, for type `Literal`.
                      properties:
                        value:
                          description: The value.
                          type: string
                      required:
                      - value
                      type: object
                    secret:
                      description: Where the value is, for type `Secret`.
                      properties:
                        key:
                          description: The key within it.
                          type: string
                        name:
                          description: The Secret's name.
                          type: string
                        namespace:
                          description: If set, it must be the Stack's own namespace.
                          type: string
                      required:
                      - name
                      - key
                      type: object
                    type:
                      description: "`Literal` or `Secret`. `Env` and `FS` are refused."
                      type: string
                  required:
                  - type
                  type: object
                description: >-
                  Secret configuration held in Secrets. A changed value causes one run. A key
                  such as `db.password` is a path, if `config` or `configRef` has a structured value
                  at `db`.
                type: object
              serviceAccountName:
                description: The workspace pod's service account. It needs the role `system:auth-delegator`.
                type: string
              shallow:
                description: Fetch one commit, without history or tags.
                type: boolean
              stack:
                description: The Pulumi stack's name, such as `dev` or `acme/shop/dev`.
                type: string
              suspend:
                description: >-
                  Start no run, not even a destroy, and do not poll the source. A run in progress
                  goes on.
                type: boolean
              targetDependents:
                description: Include whatever depends on `targets`.
                type: boolean
              targets:
                description: Limit updates and previews to these URNs.
                items:
                  type: string
                type: array
              updateTemplate:
                description: "A strategic merge patch for each generated Update: `metadata` and `spec`."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              useLocalStackOnly:
                description: Fail if the backend lacks the stack, instead of creating it.
                type: boolean
              workspaceReclaimPolicy:
                description: "`Retain` keeps the workspace between runs, and is the default. `Delete` removes it after each success."
                enum:
                - Retain
                - Delete
                type: string
              workspaceTemplate:
                description: "A strategic merge patch for the generated Workspace: `metadata` and `spec`."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              writeOutputsToSecret:
                description: Keep the outputs in a Secret of this name too, with strings unquoted.
                properties:
                  name:
                    description: The Secret's name. One that belongs to anything else is left alone.
                    maxLength: 253
                    minLength: 1
                    type: string
                  outputs:
                    description: The outputs to include. The default is all of them.
                    items:
                      type: string
                    type: array
                required:
                - name
                type: object
            required:
            - stack
            type: object
          status:
            description: What has run, what is running, and what came of it.
            properties:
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
              conflict:
                description: >-
                  The Stack that it had to leave the Pulumi stack to. An edit or a request lifts
                  this.
                properties:
                  generation:
                    description: The generation at which it was seen.
                    format: int64
                    type: integer
                  reconcileRequest:
                    description: The reconciliation request at which it was seen.
                    type: string
                  subject:
                    description: What it is about.
                    type: string
                type: object
              currentUpdate:
                description: The run in progress.
                properties:
                  changedInputs:
                    description: The inputs whose change caused it.
                    items:
                      type: string
                    type: array
                  commit:
                    description: The source revision that it runs.
                    type: string
                  fingerprint:
                    description: Digests of its inputs. Those of secrets are keyed.
                    type: string
                  generation:
                    description: The generation that it runs.
                    format: int64
                    type: integer
                  name:
                    description: The Update's name.
                    type: string
                  purpose:
                    description: What it is for.
                    enum:
                    - Sync
                    - Plan
                    - DriftCheck
                    - RestoreOutputs
                    type: string
                  reconcileRequest:
                    description: The reconciliation request that it answers.
                    type: string
                type: object
              deadRuns:
                description: Runs of any purpose that died, and whose lock no later run has got past.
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
                  What the last update acted on. A destroy acts on the same, and without this
                  there is none.
                properties:
                  commit:
                    description: The source revision.
                    type: string
                  location:
                    description: Where the stack is kept.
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
                  uid:
                    description: The UID that this Stack had then.
                    type: string
                type: object
              drift:
                description: The last drift check.
                properties:
                  changes:
                    additionalProperties:
                      format: int64
                      type: integer
                    description: How many resources were found the `same`, changed (`update`) or gone (`delete`).
                    type: object
                  error:
                    description: Why the check failed, if it did.
                    type: string
                  lastCheckTime:
                    description: When its result was taken in.
                    format: date-time
                    type: string
                  resources:
                    description: The first of the resources that differ.
                    items:
                      type: string
                    type: array
                  update:
                    description: The Update that checked.
                    type: string
                type: object
              lastUpdate:
                description: The last finished run, other than a plan, a drift check or a reading of outputs.
                properties:
                  changedInputs:
                    description: The inputs whose change caused it.
                    items:
                      type: string
                    type: array
                  changes:
                    additionalProperties:
                      format: int64
                      type: integer
                    description: How many resources each kind of operation touched.
                    type: object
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
                  failures:
                    description: How many times these inputs have been run again, and failed.
                    format: int64
                    type: integer
                  fingerprint:
                    description: Digests of its inputs. Those of secrets are keyed.
                    type: string
                  generation:
                    description: The generation that it ran.
                    format: int64
                    type: integer
                  lastAttemptedCommit:
                    description: The source revision that it ran.
                    type: string
                  lastResyncTime:
                    description: When its result was taken in.
                    format: date-time
                    type: string
                  lastSuccessfulCommit:
                    description: The source revision of the last success.
                    type: string
                  message:
                    description: Why it failed.
                    type: string
                  name:
                    description: The Update's name.
                    type: string
                  permalink:
                    description: Where the backend shows the run.
                    type: string
                  reconcileRequest:
                    description: The reconciliation request that it answered.
                    type: string
                  state:
                    description: "`succeeded` or `failed`."
                    type: string
                  type:
                    description: "`up`, `preview` or `destroy`."
                    type: string
                type: object
              location:
                description: Where the stack that the spec names is kept, as last seen.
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
              moved:
                description: >-
                  The identity of another Pulumi stack than the deployed one, to which its
                  settings now lead. A request confirms the move.
                properties:
                  generation:
                    description: The generation at which it was seen.
                    format: int64
                    type: integer
                  reconcileRequest:
                    description: The reconciliation request at which it was seen.
                    type: string
                  subject:
                    description: What it is about.
                    type: string
                type: object
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              observedReconcileRequest:
                description: The value of `pulumi.com/reconciliation-request` that it describes.
                type: string
              outputs:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: The outputs of the last successful update. Secret ones read `[secret]`.
                type: object
              outputsOmitted:
                description: Outputs that could not be stored, and why.
                items:
                  type: string
                type: array
              outputsSecret:
                description: The immutable Secret that holds those outputs in full, as JSON.
                type: string
              plan:
                description: The plan that waits for approval.
                properties:
                  changes:
                    additionalProperties:
                      format: int64
                      type: integer
                    description: How many resources each kind of operation would touch.
                    type: object
                  commit:
                    description: The source revision that it was made from.
                    type: string
                  diff:
                    description: The properties that would change.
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
                  fingerprint:
                    description: >-
                      Digests of the inputs that it was made from. If any changes, a new plan
                      replaces it.
                    type: string
                  id:
                    description: What to set `fixpoint.dev/approved-plan` to. No other plan has the same id.
                    type: string
                  refresh:
                    description: Whether it was made with a refresh, as the update then is.
                    type: boolean
                  resources:
                    description: The first of the resources that would change, each with its operation.
                    items:
                      type: string
                    type: array
                  savedAs:
                    description: >-
                      Its name in the workspace, and the end of the name of the Secret that holds a
                      copy.
                    type: string
                  update:
                    description: The Update that made it.
                    type: string
                type: object
              projectInfo:
                description: The project, recorded so that a destroy needs no source.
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
              runCount:
                description: How many runs have finished. The next Update's name is derived from it.
                format: int64
                type: integer
              skipped:
                description: >-
                  The branch's newest commit, if it caused no run because it changed none of
                  `paths`.
                properties:
                  commit:
                    description: The commit.
                    type: string
                  since:
                    description: "The commit that it was compared with: that of the waiting plan, or of the last run."
                    type: string
                type: object
              sourceFreeDestroy:
                description: The last destroy that had to do without the source.
                properties:
                  generation:
                    description: The generation that it is for.
                    format: int64
                    type: integer
                  reason:
                    description: Why the source could not be used.
                    type: string
                  reconcileRequest:
                    description: The reconciliation request that it answers.
                    type: string
                  update:
                    description: The name of its Update.
                    type: string
                type: object
              workspaceReceipt:
                description: >-
                  A keyed digest of the Workspace last applied, which spares a write while it
                  holds.
                type: string
              writtenSecret:
                description: The Secret last written for `writeOutputsToSecret`.
                properties:
                  name:
                    description: Its name.
                    type: string
                  receipt:
                    description: A keyed digest of what was written, which spares a write while it holds.
                    type: string
                  uid:
                    description: Its UID.
                    type: string
                type: object
            type: object
        type: object
        x-kubernetes-validations:
        - message: a Stack's name may have at most 42 characters
          rule: size(self.metadata.name) <= 42
    served: true
    storage: true
    subresources:
      status: {}
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "A Pulumi stack to keep deployed: where its program is, how to configure it, and when to run it."
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: "A Pulumi stack to keep deployed: where its program is, how to configure it, and when to run it."
            properties:
              accessTokenSecret:
                description: A Secret whose key `accessToken` becomes `PULUMI_ACCESS_TOKEN`.
                type: string
              backend:
                description: The state backend's URL. The default is Pulumi Cloud.
                type: string
              branch:
                description: The branch or tag to follow, by short or full name.
                type: string
              clearPendingCreates:
                description: >-
                  Make a resource again whose creation was interrupted, instead of stalling. If
                  it was in fact created, the first is orphaned.
                type: boolean
              commit:
                description: The commit to deploy.
                type: string
              config:
                description: Stack configuration. Values may be any JSON.
                x-kubernetes-preserve-unknown-fields: true
              configRef:
                additionalProperties:
                  description: One key of a ConfigMap.
                  properties:
                    json:
                      description: Read the value as JSON instead of as a string.
                      type: boolean
                    key:
                      description: The key within it.
                      type: string
                    name:
                      description: The ConfigMap's name.
                      type: string
                  required:
                  - name
                  - key
                  type: object
                description: Stack configuration held in ConfigMaps. A changed value causes one run.
                type: object
              continueResyncOnCommitMatch:
                description: Run again every `resyncFrequencySeconds`, even if nothing has changed.
                type: boolean
              destroyOnFinalize:
                description: >-
                  Destroy the stack's resources when this object is deleted, if it ever started
                  an update.
                type: boolean
              driftDetection:
                description: >-
                  Compare the state with the real resources from time to time, without changing
                  either.
                properties:
                  action:
                    description: "`Report` only reports drift, and is the default. `Plan` also plans its repair, which runs once it is approved, whatever `requireApproval` says."
                    enum:
                    - Report
                    - Plan
                    type: string
                  intervalSeconds:
                    description: The time between checks. The default is an hour.
                    format: int32
                    maximum: 2147483647.0
                    minimum: 1.0
                    type: integer
                type: object
              envRefs:
                additionalProperties:
                  description: A value given in place, or held in a Secret.
                  properties:
                    env:
                      description: "Refused: the controller's environment is not for Stacks to read."
                      properties:
                        name:
                          description: The name.
                          type: string
                      required:
                      - name
                      type: object
                    filesystem:
                      description: "Refused: the controller's files are not for Stacks to read."
                      properties:
                        path:
                          description: A path.
                          type: string
                      required:
                      - path
                      type: object
                    literal:
                      description: The value, for type `Literal`.
                      properties:
                        value:
                          description: The value.
                          type: string
                      required:
                      - value
                      type: object
                    secret:
                      description: Where the value is, for type `Secret`.
                      properties:
                        key:
                          description: The key within it.
                          type: string
                        name:
                          description: The Secret's name.
                          type: string
                        namespace:
                          description: If set, it must be the Stack's own namespace.
                          type: string
                      required:
                      - name
                      - key
                      type: object
                    type:
                      description: "`Literal` or `Secret`. `Env` and `FS` are refused."
                      type: string
                  required:
                  - type
                  type: object
                description: >-
                  Environment variables for the CLI. A rotated value reaches the next run, and
                  causes none.
                type: object
              envSecrets:
                description: Secrets whose keys become environment variables.
                items:
                  type: string
                type: array
              environment:
                description: Pulumi ESC environments to import.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              envs:
                description: ConfigMaps whose keys become environment variables.
                items:
                  type: string
                type: array
              expectNoRefreshChanges:
                description: Ignored.
                type: boolean
              fluxSource:
                description: A Flux source to deploy, unless a git field is set.
                properties:
                  dir:
                    description: The project's folder within the artifact.
                    type: string
                  sourceRef:
                    description: An object in this namespace that has `status.artifact`.
                    properties:
                      apiVersion:
                        description: Such as `source.toolkit.fluxcd.io/v1`.
                        type: string
                      kind:
                        description: Such as `GitRepository`.
                        type: string
                      name:
                        description: The object's name.
                        type: string
                    required:
                    - apiVersion
                    - kind
                    - name
                    type: object
                required:
                - sourceRef
                type: object
              gitAuth:
                description: Git credentials, each of type `Secret`.
                properties:
                  accessToken:
                    description: A token, sent as the password of user `git`.
                    properties:
                      env:
                        description: "Refused: the controller's environment is not for Stacks to read."
                        properties:
                          name:
                            description: The name.
                            type: string
                        required:
                        - name
                        type: object
                      filesystem:
                        description: "Refused: the controller's files are not for Stacks to read."
                        properties:
                          path:
                            description: A path.
                            type: string
                        required:
                        - path
                        type: object
                      literal:
                        description: The value, for type `Literal`.
                        properties:
                          value:
                            description: The value.
                            type: string
                        required:
                        - value
                        type: object
                      secret:
                        description: Where the value is, for type `Secret`.
                        properties:
                          key:
                            description: The key within it.
                            type: string
                          name:
                            description: The Secret's name.
                            type: string
                          namespace:
                            description: If set, it must be the Stack's own namespace.
                            type: string
                        required:
                        - name
                        - key
                        type: object
                      type:
                        description: "`Literal` or `Secret`. `Env` and `FS` are refused."
                        type: string
                    required:
                    - type
                    type: object
                  basicAuth:
                    description: A user name and password.
                    properties:
                      password:
                        description: The password.
                        properties:
                          env:
                            description: "Refused: the controller's environment is not for Stacks to read."
                            properties:
                              name:
                                description: The name.
                                type: string
                            required:
                            - name
                            type: object
                          filesystem:
                            description: "Refused: the controller's files are not for Stacks to read."
                            properties:
                              path:
                                description: A path.
                                type: string
                            required:
                            - path
                            type: object
                          literal:
                            description: The value, for type `Literal`.
                            properties:
                              value:
                                description: The value.
                                type: string
                            required:
                            - value
                            type: object
                          secret:
                            description: Where the value is, for type `Secret`.
                            properties:
                              key:
                                description: The key within it.
                                type: string
                              name:
                                description: The Secret's name.
                                type: string
                              namespace:
                                description: If set, it must be the Stack's own namespace.
                                type: string
                            required:
                            - name
                            - key
                            type: object
                          type:
                            description: "`Literal` or `Secret`. `Env` and `FS` are refused."
                            type: string
                        required:
                        - type
                        type: object
                      userName:
                        description: The user name.
                        properties:
                          env:
                            description: "Refused: the controller's environment is not for Stacks to read."
                            properties:
                              name:
                                description: The name.
                                type: string
                            required:
                            - name
                            type: object
                          filesystem:
                            description: "Refused: the controller's files are not for Stacks to read."
                            properties:
                              path:
                                description: A path.
                                type: string
                            required:
                            - path
                            type: object
                          literal:
                            description: The value, for type `Literal`.
                            properties:
                              value:
                                description: The value.
                                type: string
                            required:
                            - value
                            type: object
                          secret:
                            description: Where the value is, for type `Secret`.
                            properties:
                              key:
                                description: The key within it.
                                type: string
                              name:
                                description: The Secret's name.
                                type: string
                              namespace:
                                description: If set, it must be the Stack's own namespace.
                                type: string
                            required:
                            - name
                            - key
                            type: object
                          type:
                            description: "`Literal` or `Secret`. `Env` and `FS` are refused."
                            type: string
                        required:
                        - type
                        type: object
                    required:
                    - userName
                    - password
                    type: object
                  githubApp:
                    description: A GitHub App installation.
                    properties:
                      appID:
                        description: The app's id.
                        properties:
                          env:
                            description: "Refused: the controller's environment is not for Stacks to read."
                            properties:
                              name:
                                description: The name.
                                type: string
                            required:
                            - name
                            type: object
                          filesystem:
                            description: "Refused: the controller's files are not for Stacks to read."
                            properties:
                              path:
                                description: A path.
                                type: string
                            required:
                            - path
                            type: object
                          literal:
                            description: The value, for type `Literal`.
                            properties:
                              value:
                                description: The value.
                                type: string
                            required:
                            - value
                            type: object
                          secret:
                            description: Where the value is, for type `Secret`.
                            properties:
                              key:
                                description: The key within it.
                                type: string
                              name:
                                description: The Secret's name.
                                type: string
                              namespace:
                                description: If set, it must be the Stack's own namespace.
                                type: string
                            required:
                            - name
                            - key
                            type: object
                          type:
                            description: "`Literal` or `Secret`. `Env` and `FS` are refused."
                            type: string
                        required:
                        - type
                        type: object
                      installationID:
                        description: The id of its installation on the repository's owner.
                        properties:
                          env:
                            description: "Refused: the controller's environment is not for Stacks to read."
                            properties:
                              name:
                                description: The name.
                                type: string
                            required:
                            - name
                            type: object
                          filesystem:
                            description: "Refused: the controller's files are not for Stacks to read."
                            properties:
                              path:
                                description: A path.
                                type: string
                            required:
                            - path
                            type: object
                          literal:
                            description: The value, for type `Literal`.
                            properties:
                              value:
                                description: The value.
                                type: string
                            required:
                            - value
                            type: object
                          secret:
                            description: Where the value is, for type `Secret`.
                            properties:
                              key:
                                description: The key within it.
                                type: string
                              name:
                                description: The Secret's name.
                                type: string
                              namespace:
                                description: If set, it must be the Stack's own namespace.
                                type: string
                            required:
                            - name
                            - key
                            type: object
                          type:
                            description: "`Literal` or `Secret`. `Env` and `FS` are refused."
                            type: string
                        required:
                        - type
                        type: object
                      privateKey:
                        description: The app's RSA key, in PEM.
                        properties:
                          env:
                            description: "Refused: the controller's environment is not for Stacks to read."
                            properties:
                              name:
                                description: The name.
                                type: string
                            required:
                            - name
                            type: object
                          filesystem:
                            description: "Refused: the controller's files are not for Stacks to read."
                            properties:
                              path:
                                description: A path.
                                type: string
                            required:
                            - path
                            type: object
                          literal:
                            description: The value, for type `Literal`.
                            properties:
                              value:
                                description: The value.
                                type: string
                            required:
                            - value
                            type: object
                          secret:
                            description: Where the value is, for type `Secret`.
                            properties:
                              key:
                                description: The key within it.
                                type: string
                              name:
                                description: The Secret's name.
                                type: string
                              namespace:
                                description: If set, it must be the Stack's own namespace.
                                type: string
                            required:
                            - name
                            - key
                            type: object
                          type:
                            description: "`Literal` or `Secret`. `Env` and `FS` are refused."
                            type: string
                        required:
                        - type
                        type: object
                    required:
                    - appID
                    - installationID
                    - privateKey
                    type: object
                  sshAuth:
                    description: An SSH key.
                    properties:
                      password:
                        description: The key's passphrase.
                        properties:
                          env:
                            description: "Refused: the controller's environment is not for Stacks to read."
                            properties:
                              name:
                                description: The name.
                                type: string
                            required:
                            - name
                            type: object
                          filesystem:
                            description: "Refused: the controller's files are not for Stacks to read."
                            properties:
                              path:
                                description: A path.
                                type: string
                            required:
                            - path
                            type: object
                          literal:
                            description: The value, for type `Literal`.
                            properties:
                              value:
                                description: The value.
                                type: string
                            required:
                            - value
                            type: object
                          secret:
                            description: Where the value is, for type `Secret`.
                            properties:
                              key:
                                description: The key within it.
                                type: string
                              name:
                                description: The Secret's name.
                                type: string
                              namespace:
                                description: If set, it must be the Stack's own namespace.
                                type: string
                            required:
                            - name
                            - key
                            type: object
                          type:
                            description: "`Literal` or `Secret`. `Env` and `FS` are refused."
                            type: string
                        required:
                        - type
                        type: object
                      sshPrivateKey:
                        description: The private key.
                        properties:
                          env:
                            description: "Refused: the controller's environment is not for Stacks to read."
                            properties:
                              name:
                                description: The name.
                                type: string
                            required:
                            - name
                            type: object
                          filesystem:
                            description: "Refused: the controller's files are not for Stacks to read."
                            properties:
                              path:
                                description: A path.
                                type: string
                            required:
                            - path
                            type: object
                          literal:
                            description: The value, for type `Literal`.
                            properties:
                              value:
                                description: The value.
                                type: string
                            required:
                            - value
                            type: object
                          secret:
                            description: Where the value is, for type `Secret`.
                            properties:
                              key:
                                description: The key within it.
                                type: string
                              name:
                                description: The Secret's name.
                                type: string
                              namespace:
                                description: If set, it must be the Stack's own namespace.
                                type: string
                            required:
                            - name
                            - key
                            type: object
                          type:
                            description: "`Literal` or `Secret`. `Env` and `FS` are refused."
                            type: string
                        required:
                        - type
                        type: object
                    required:
                    - sshPrivateKey
                    type: object
                type: object
              gitAuthSecret:
                description: "A Secret with git credentials, which outranks `gitAuth`: `sshPrivateKey` with an optional `password`, else `accessToken`, else `username` and `password`."
                type: string
              historyLimit:
                description: >-
                  How many Updates to keep. The default is 10. Those that the status names are
                  always kept.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              paths:
                description: >-
                  Files and folders, from the repository's root. A commit on `branch` that
                  changes none of them causes no run. `*`, `?`, `[a-z]` and `**` are wildcards, and a
                  leading `!` excludes.
                items:
                  maxLength: 1024
                  type: string
                maxItems: 100
                type: array
              prerequisites:
                description: >-
                  Stacks in this namespace that must be up to date before this one runs. It runs
                  again when their outputs change.
                items:
                  properties:
                    name:
                      description: The other Stack's name.
                      type: string
                    requirement:
                      description: What is asked of it beyond success.
                      properties:
                        succeededWithinDuration:
                          description: >-
                            If its success is older than this duration, such as `10m`, it is asked to run
                            again first.
                          type: string
                      type: object
                  required:
                  - name
                  type: object
                type: array
              preview:
                description: Only preview; never change anything.
                type: boolean
              programRef:
                description: A Program to deploy, unless another source is set.
                properties:
                  name:
                    description: The name.
                    type: string
                required:
                - name
                type: object
              projectRepo:
                description: "A git repository's URL: HTTP, HTTPS, SSH or scp-style. Needs `branch` or `commit`."
                type: string
              refresh:
                description: Refresh the state in every update and preview.
                type: boolean
              repoDir:
                description: The project's folder within the repository.
                type: string
              requireApproval:
                description: >-
                  Preview first, and update only when the annotation `fixpoint.dev/approved-plan`
                  names `status.plan.id`. A plan that changes no resource needs no approval.
                type: boolean
              resyncFrequencySeconds:
                description: >-
                  How often a branch is polled and, if asked for, the stack is run again. From 0
                  to 60 means 60. A negative number turns both off.
                format: int64
                type: integer
              retryLimit:
                description: >-
                  Stop for good after this many retries with the same inputs. The default is to
                  keep trying, ever more slowly.
                format: int32
                maximum: 2147483647.0
                minimum: 0.0
                type: integer
              retryMaxBackoffDurationSeconds:
                description: The longest wait between retries. The default is a day.
                format: int64
                type: integer
              retryOnUpdateConflict:
                description: "Ignored: conflicts are always retried."
                type: boolean
              runProgram:
                description: >-
                  Run the program during drift checks and that destroy, which then needs the
                  source.
                type: boolean
              runTimeoutSeconds:
                description: Interrupt and fail a run that lasts longer than this. The default is no limit.
                format: int32
                maximum: 2147483647.0
                minimum: 1.0
                type: integer
              secrets:
                additionalProperties:
                  type: string
                description: Secret configuration, in clear in this object. Prefer `secretsRef`.
                type: object
              secretsProvider:
                description: The secrets provider with which a missing stack is created.
                type: string
              secretsRef:
                additionalProperties:
                  description: A value given in place, or held in a Secret.
                  properties:
                    env:
                      description: "Refused: the controller's environment is not for Stacks to read."
                      properties:
                        name:
                          description: The name.
                          type: string
                      required:
                      - name
                      type: object
                    filesystem:
                      description: "Refused: the controller's files are not for Stacks to read."
                      properties:
                        path:
                          description: A path.
                          type: string
                      required:
                      - path
                      type: object
                    literal:
                      description: The value, for type `Literal`.
                      properties:
                        value:
                          description: The value.
                          type: string
                      required:
                      - value
                      type: object
                    secret:
                      description: Where the value is, for type `Secret`.
                      properties:
                        key:
                          description: The key within it.
                          type: string
                        name:
                          description: The Secret's name.
                          type: string
                        namespace:
                          description: If set, it must be the Stack's own namespace.
                          type: string
                      required:
                      - name
                      - key
                      type: object
                    type:
                      description: "`Literal` or `Secret`. `Env` and `FS` are refused."
                      type: string
                  required:
                  - type
                  type: object
                description: >-
                  Secret configuration held in Secrets. A changed value causes one run. A key
                  such as `db.password` is a path, if `config` or `configRef` has a structured value
                  at `db`.
                type: object
              serviceAccountName:
                description: The workspace pod's service account. It needs the role `system:auth-delegator`.
                type: string
              shallow:
                description: Fetch one commit, without history or tags.
                type: boolean
              stack:
                description: The Pulumi stack's name, such as `dev` or `acme/shop/dev`.
                type: string
              suspend:
                description: >-
                  Start no run, not even a destroy, and do not poll the source. A run in progress
                  goes on.
                type: boolean
              targetDependents:
                description: Include whatever depends on `targets`.
                type: boolean
              targets:
                description: Limit updates and previews to these URNs.
                items:
                  type: string
                type: array
              updateTemplate:
                description: "A strategic merge patch for each generated Update: `metadata` and `spec`."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              useLocalStackOnly:
                description: Fail if the backend lacks the stack, instead of creating it.
                type: boolean
              workspaceReclaimPolicy:
                description: "`Retain` keeps the workspace between runs, and is the default. `Delete` removes it after each success."
                enum:
                - Retain
                - Delete
                type: string
              workspaceTemplate:
                description: "A strategic merge patch for the generated Workspace: `metadata` and `spec`."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              writeOutputsToSecret:
                description: Keep the outputs in a Secret of this name too, with strings unquoted.
                properties:
                  name:
                    description: The Secret's name. One that belongs to anything else is left alone.
                    maxLength: 253
                    minLength: 1
                    type: string
                  outputs:
                    description: The outputs to include. The default is all of them.
                    items:
                      type: string
                    type: array
                required:
                - name
                type: object
            required:
            - stack
            type: object
          status:
            description: What has run, what is running, and what came of it.
            properties:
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
              conflict:
                description: >-
                  The Stack that it had to leave the Pulumi stack to. An edit or a request lifts
                  this.
                properties:
                  generation:
                    description: The generation at which it was seen.
                    format: int64
                    type: integer
                  reconcileRequest:
                    description: The reconciliation request at which it was seen.
                    type: string
                  subject:
                    description: What it is about.
                    type: string
                type: object
              currentUpdate:
                description: The run in progress.
                properties:
                  changedInputs:
                    description: The inputs whose change caused it.
                    items:
                      type: string
                    type: array
                  commit:
                    description: The source revision that it runs.
                    type: string
                  fingerprint:
                    description: Digests of its inputs. Those of secrets are keyed.
                    type: string
                  generation:
                    description: The generation that it runs.
                    format: int64
                    type: integer
                  name:
                    description: The Update's name.
                    type: string
                  purpose:
                    description: What it is for.
                    enum:
                    - Sync
                    - Plan
                    - DriftCheck
                    - RestoreOutputs
                    type: string
                  reconcileRequest:
                    description: The reconciliation request that it answers.
                    type: string
                type: object
              deadRuns:
                description: Runs of any purpose that died, and whose lock no later run has got past.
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
                  What the last update acted on. A destroy acts on the same, and without this
                  there is none.
                properties:
                  commit:
                    description: The source revision.
                    type: string
                  location:
                    description: Where the stack is kept.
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
                  uid:
                    description: The UID that this Stack had then.
                    type: string
                type: object
              drift:
                description: The last drift check.
                properties:
                  changes:
                    additionalProperties:
                      format: int64
                      type: integer
                    description: How many resources were found the `same`, changed (`update`) or gone (`delete`).
                    type: object
                  error:
                    description: Why the check failed, if it did.
                    type: string
                  lastCheckTime:
                    description: When its result was taken in.
                    format: date-time
                    type: string
                  resources:
                    description: The first of the resources that differ.
                    items:
                      type: string
                    type: array
                  update:
                    description: The Update that checked.
                    type: string
                type: object
              lastUpdate:
                description: The last finished run, other than a plan, a drift check or a reading of outputs.
                properties:
                  changedInputs:
                    description: The inputs whose change caused it.
                    items:
                      type: string
                    type: array
                  changes:
                    additionalProperties:
                      format: int64
                      type: integer
                    description: How many resources each kind of operation touched.
                    type: object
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
                  failures:
                    description: How many times these inputs have been run again, and failed.
                    format: int64
                    type: integer
                  fingerprint:
                    description: Digests of its inputs. Those of secrets are keyed.
                    type: string
                  generation:
                    description: The generation that it ran.
                    format: int64
                    type: integer
                  lastAttemptedCommit:
                    description: The source revision that it ran.
                    type: string
                  lastResyncTime:
                    description: When its result was taken in.
                    format: date-time
                    type: string
                  lastSuccessfulCommit:
                    description: The source revision of the last success.
                    type: string
                  message:
                    description: Why it failed.
                    type: string
                  name:
                    description: The Update's name.
                    type: string
                  permalink:
                    description: Where the backend shows the run.
                    type: string
                  reconcileRequest:
                    description: The reconciliation request that it answered.
                    type: string
                  state:
                    description: "`succeeded` or `failed`."
                    type: string
                  type:
                    description: "`up`, `preview` or `destroy`."
                    type: string
                type: object
              location:
                description: Where the stack that the spec names is kept, as last seen.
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
              moved:
                description: >-
                  The identity of another Pulumi stack than the deployed one, to which its
                  settings now lead. A request confirms the move.
                properties:
                  generation:
                    description: The generation at which it was seen.
                    format: int64
                    type: integer
                  reconcileRequest:
                    description: The reconciliation request at which it was seen.
                    type: string
                  subject:
                    description: What it is about.
                    type: string
                type: object
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              observedReconcileRequest:
                description: The value of `pulumi.com/reconciliation-request` that it describes.
                type: string
              outputs:
                additionalProperties:
                  x-kubernetes-preserve-unknown-fields: true
                description: The outputs of the last successful update. Secret ones read `[secret]`.
                type: object
              outputsOmitted:
                description: Outputs that could not be stored, and why.
                items:
                  type: string
                type: array
              outputsSecret:
                description: The immutable Secret that holds those outputs in full, as JSON.
                type: string
              plan:
                description: The plan that waits for approval.
                properties:
                  changes:
                    additionalProperties:
                      format: int64
                      type: integer
                    description: How many resources each kind of operation would touch.
                    type: object
                  commit:
                    description: The source revision that it was made from.
                    type: string
                  diff:
                    description: The properties that would change.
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
                  fingerprint:
                    description: >-
                      Digests of the inputs that it was made from. If any changes, a new plan
                      replaces it.
                    type: string
                  id:
                    description: What to set `fixpoint.dev/approved-plan` to. No other plan has the same id.
                    type: string
                  refresh:
                    description: Whether it was made with a refresh, as the update then is.
                    type: boolean
                  resources:
                    description: The first of the resources that would change, each with its operation.
                    items:
                      type: string
                    type: array
                  savedAs:
                    description: >-
                      Its name in the workspace, and the end of the name of the Secret that holds a
                      copy.
                    type: string
                  update:
                    description: The Update that made it.
                    type: string
                type: object
              projectInfo:
                description: The project, recorded so that a destroy needs no source.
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
              runCount:
                description: How many runs have finished. The next Update's name is derived from it.
                format: int64
                type: integer
              skipped:
                description: >-
                  The branch's newest commit, if it caused no run because it changed none of
                  `paths`.
                properties:
                  commit:
                    description: The commit.
                    type: string
                  since:
                    description: "The commit that it was compared with: that of the waiting plan, or of the last run."
                    type: string
                type: object
              sourceFreeDestroy:
                description: The last destroy that had to do without the source.
                properties:
                  generation:
                    description: The generation that it is for.
                    format: int64
                    type: integer
                  reason:
                    description: Why the source could not be used.
                    type: string
                  reconcileRequest:
                    description: The reconciliation request that it answers.
                    type: string
                  update:
                    description: The name of its Update.
                    type: string
                type: object
              workspaceReceipt:
                description: >-
                  A keyed digest of the Workspace last applied, which spares a write while it
                  holds.
                type: string
              writtenSecret:
                description: The Secret last written for `writeOutputsToSecret`.
                properties:
                  name:
                    description: Its name.
                    type: string
                  receipt:
                    description: A keyed digest of what was written, which spares a write while it holds.
                    type: string
                  uid:
                    description: Its UID.
                    type: string
                type: object
            type: object
        type: object
    served: true
    storage: false
    subresources:
      status: {}
