# Written by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workspaces.auto.pulumi.com
spec:
  group: auto.pulumi.com
  names:
    categories:
    - pulumi
    kind: Workspace
    listKind: WorkspaceList
    plural: workspaces
    singular: workspace
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.image
      name: Image
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.address
      name: Address
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A project's source, environment and stacks, and the pod that runs the Pulumi
          CLI on them.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: >-
              A project's source, environment and stacks, and the pod that runs the Pulumi
              CLI on them.
            properties:
              backend:
                description: The backend's URL. It outranks `PULUMI_BACKEND_URL` and the project's own.
                type: string
              env:
                description: Environment variables, as for a container.
                items:
                  properties:
                    name:
                      description: Its name.
                      type: string
                  required:
                  - name
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              envFrom:
                description: Sources of environment variables, as for a container.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
                x-kubernetes-list-type: atomic
              flux:
                description: An archive, as Flux serves them.
                properties:
                  digest:
                    description: "Its checksum: `sha256`, `sha384`, `sha512` or `blake3`, a colon, and hex digits."
                    type: string
                  dir:
                    description: The project's folder within it.
                    type: string
                  url:
                    description: The address of a `.tar.gz`, or that of a Program in this namespace.
                    type: string
                type: object
              git:
                description: A commit of a git repository.
                properties:
                  auth:
                    description: Where the credentials are.
                    properties:
                      githubApp:
                        description: A GitHub App installation.
                        properties:
                          appID:
                            description: The app's id.
                            properties:
                              key:
                                description: The key within it.
                                type: string
                              name:
                                description: The object's name.
                                type: string
                              optional:
                                description: Go on without the value if it is missing.
                                type: boolean
                            required:
                            - key
                            type: object
                            x-kubernetes-map-type: atomic
                          installationID:
                            description: The id of its installation on the repository's owner.
                            properties:
                              key:
                                description: The key within it.
                                type: string
                              name:
                                description: The object's name.
                                type: string
                              optional:
                                description: Go on without the value if it is missing.
                                type: boolean
                            required:
                            - key
                            type: object
                            x-kubernetes-map-type: atomic
                          privateKey:
                            description: The app's RSA key, in PEM.
                            properties:
                              key:
                                description: The key within it.
                                type: string
                              name:
                                description: The object's name.
                                type: string
                              optional:
                                description: Go on without the value if it is missing.
                                type: boolean
                            required:
                            - key
                            type: object
                            x-kubernetes-map-type: atomic
                        required:
                        - appID
                        - installationID
                        - privateKey
                        type: object
                      password:
                        description: That user's password, or the SSH key's passphrase.
                        properties:
                          key:
                            description: The key within it.
                            type: string
                          name:
                            description: The object's name.
                            type: string
                          optional:
                            description: Go on without the value if it is missing.
                            type: boolean
                        required:
                        - key
                        type: object
                        x-kubernetes-map-type: atomic
                      sshPrivateKey:
                        description: An SSH key.
                        properties:
                          key:
                            description: The key within it.
                            type: string
                          name:
                            description: The object's name.
                            type: string
                          optional:
                            description: Go on without the value if it is missing.
                            type: boolean
                        required:
                        - key
                        type: object
                        x-kubernetes-map-type: atomic
                      token:
                        description: A token, sent as the password of user `git`.
                        properties:
                          key:
                            description: The key within it.
                            type: string
                          name:
                            description: The object's name.
                            type: string
                          optional:
                            description: Go on without the value if it is missing.
                            type: boolean
                        required:
                        - key
                        type: object
                        x-kubernetes-map-type: atomic
                      username:
                        description: A user name.
                        properties:
                          key:
                            description: The key within it.
                            type: string
                          name:
                            description: The object's name.
                            type: string
                          optional:
                            description: Go on without the value if it is missing.
                            type: boolean
                        required:
                        - key
                        type: object
                        x-kubernetes-map-type: atomic
                    type: object
                  dir:
                    description: The project's folder within the repository.
                    type: string
                  ref:
                    description: The commit.
                    type: string
                  revision:
                    description: The commit, if `ref` is empty.
                    type: string
                  shallow:
                    description: Fetch one commit, without history or tags.
                    type: boolean
                  url:
                    description: The repository's URL.
                    type: string
                type: object
              image:
                description: An image with the Pulumi CLI and the project's language.
                type: string
              imagePullPolicy:
                description: When to pull it.
                type: string
              local:
                description: A folder that the image or a volume already holds.
                properties:
                  dir:
                    description: The project's folder.
                    type: string
                type: object
              podTemplate:
                description: "A strategic merge patch for the pod: `metadata` and `spec`."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              projectInfo:
                description: A project with no program, which is enough to destroy a stack.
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
              pulumiLogLevel:
                description: The CLI's verbosity. Above 9 it logs secrets.
                format: int32
                type: integer
              resources:
                description: >-
                  The requests and limits of the container `pulumi`. Missing requests are 100m
                  and 64Mi.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              securityProfile:
                default: restricted
                description: "`restricted` or `baseline`: the pod security standard that the pod meets."
                type: string
              serviceAccountName:
                default: default
                description: The pod's service account. It needs the role `system:auth-delegator`.
                type: string
              serviceTemplate:
                description: Additions to the pod's Service.
                properties:
                  metadata:
                    description: Labels and annotations.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels. The controller's own win.
                        type: object
                    type: object
                type: object
              stacks:
                description: The stacks to select or create, and their configuration.
                items:
                  properties:
                    config:
                      description: Configuration, set in this order.
                      items:
                        properties:
                          key:
                            description: The key. Without a colon, it is in the project's namespace.
                            type: string
                          path:
                            description: Read the key as a path into a map or list.
                            type: boolean
                          secret:
                            description: Encrypt the value.
                            type: boolean
                          value:
                            description: "The value: any JSON. If it is an object, a JSON object in `secretKeyRef` is laid over it."
                            x-kubernetes-preserve-unknown-fields: true
                          valueFrom:
                            description: Where to find the value.
                            properties:
                              configMapKeyRef:
                                description: A key of a ConfigMap, read afresh for each run.
                                properties:
                                  key:
                                    description: The key within it.
                                    type: string
                                  name:
                                    description: The object's name.
                                    type: string
                                  optional:
                                    description: Go on without the value if it is missing.
                                    type: boolean
                                required:
                                - key
                                type: object
                                x-kubernetes-map-type: atomic
                              env:
                                description: An environment variable of the workspace.
                                type: string
                              json:
                                description: Read the value as JSON instead of as a string.
                                type: boolean
                              path:
                                description: A file in the workspace.
                                type: string
                              secretKeyRef:
                                description: A key of a Secret, read afresh for each run.
                                properties:
                                  key:
                                    description: The key within it.
                                    type: string
                                  name:
                                    description: The object's name.
                                    type: string
                                  optional:
                                    description: Go on without the value if it is missing.
                                    type: boolean
                                required:
                                - key
                                type: object
                                x-kubernetes-map-type: atomic
                            type: object
                            x-kubernetes-map-type: atomic
                        required:
                        - key
                        type: object
                        x-kubernetes-map-type: atomic
                      type: array
                      x-kubernetes-list-map-keys:
                      - key
                      x-kubernetes-list-type: map
                    create:
                      description: Create the stack if the backend lacks it.
                      type: boolean
                    environment:
                      description: Pulumi ESC environments to import.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    name:
                      description: The stack's name.
                      type: string
                    secretsProvider:
                      description: The secrets provider to create it with.
                      type: string
                  required:
                  - name
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            type: object
          status:
            description: Whether the workspace can run Updates.
            properties:
              address:
                description: Where its agent listens.
                type: string
              agent:
                description: The agent that was last set up.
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
              locations:
                description: Where its stacks are kept.
                items:
                  description: Where a Pulumi stack is kept.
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
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              projectInfo:
                description: The project that it holds.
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
              pulumiVersion:
                description: The version of its Pulumi CLI.
                type: string
              receipts:
                description: >-
                  Keyed digests of the objects last applied for it, which spare writes while they
                  hold.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
