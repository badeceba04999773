# Written by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: authproxyworkloads.cloudsql.cloud.google.com
spec:
  conversion:
    strategy: None
  group: cloudsql.cloud.google.com
  names:
    kind: AuthProxyWorkload
    plural: authproxyworkloads
    singular: authproxyworkload
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.workloadSelector.kind
      name: Selects
      type: string
    - jsonPath: .status.workloads
      name: Workloads
      type: integer
    - jsonPath: .status.pods
      name: Pods
      type: integer
    - jsonPath: .status.currentPods
      name: Current
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Adds a Cloud SQL Auth Proxy to the pods of the workloads that it selects.
        properties:
          spec:
            description: Which pods get a Cloud SQL Auth Proxy, and which database instances it serves.
            properties:
              authProxyContainer:
                description: Settings of the proxy container.
                properties:
                  adminServer:
                    description: The proxy's admin server, which listens on localhost.
                    properties:
                      enableAPIs:
                        description: "`Debug` serves Go profiles. `QuitQuitQuit` serves the shutdown endpoint, which is on in any case."
                        items:
                          type: string
                        minItems: 1
                        type: array
                      port:
                        description: The port to listen on.
                        format: int32
                        minimum: 1.0
                        type: integer
                    type: object
                  authentication:
                    description: The identity that the proxy uses. Without it, the proxy uses the pod's.
                    properties:
                      credentialsSecret:
                        description: |-
                          A credentials file from a Secret in the same namespace. It is mounted in the proxy container only, and the
                          controller never reads it.
                        properties:
                          key:
                            description: The key that holds the file.
                            type: string
                          name:
                            description: The name of the Secret.
                            type: string
                        type: object
                      impersonationChain:
                        description: "Service accounts to impersonate: the target first, then its delegates."
                        items:
                          type: string
                        type: array
                    type: object
                  container:
                    description: |-
                      A whole container to inject in place of the generated one. Only its name is replaced; `instances` and the
                      other settings here, except `placement` and `rolloutStrategy`, then have no effect.
                    properties:
                      args:
                        items:
                          type: string
                        type: array
                      command:
                        items:
                          type: string
                        type: array
                      env:
                        items:
                          properties:
                            name:
                              type: string
                            value:
                              type: string
                            valueFrom:
                              properties:
                                configMapKeyRef:
                                  properties:
                                    key:
                                      type: string
                                    name:
                                      default: ""
                                      type: string
                                    optional:
                                      type: boolean
                                  required:
                                  - key
                                  type: object
                                fieldRef:
                                  properties:
                                    apiVersion:
                                      type: string
                                    fieldPath:
                                      type: string
                                  required:
                                  - fieldPath
                                  type: object
                                fileKeyRef:
                                  properties:
                                    key:
                                      type: string
                                    optional:
                                      type: boolean
                                    path:
                                      type: string
                                    volumeName:
                                      type: string
                                  required:
                                  - key
                                  - path
                                  - volumeName
                                  type: object
                                resourceFieldRef:
                                  properties:
                                    containerName:
                                      type: string
                                    divisor:
                                      x-kubernetes-int-or-string: true
                                    resource:
                                      type: string
                                  required:
                                  - resource
                                  type: object
                                secretKeyRef:
                                  properties:
                                    key:
                                      type: string
                                    name:
                                      default: ""
                                      type: string
                                    optional:
                                      type: boolean
                                  required:
                                  - key
                                  type: object
                              type: object
                          required:
                          - name
                          type: object
                        type: array
                      envFrom:
                        items:
                          properties:
                            configMapRef:
                              properties:
                                name:
                                  default: ""
                                  type: string
                                optional:
                                  type: boolean
                              type: object
                            prefix:
                              type: string
                            secretRef:
                              properties:
                                name:
                                  default: ""
                                  type: string
                                optional:
                                  type: boolean
                              type: object
                          type: object
                        type: array
                      image:
                        type: string
                      imagePullPolicy:
                        type: string
                      lifecycle:
                        properties:
                          postStart:
                            properties:
                              exec:
                                properties:
                                  command:
                                    items:
                                      type: string
                                    type: array
                                type: object
                              httpGet:
                                properties:
                                  host:
                                    type: string
                                  httpHeaders:
                                    items:
                                      properties:
                                        name:
                                          type: string
                                        value:
                                          type: string
                                      required:
                                      - name
                                      - value
                                      type: object
                                    type: array
                                  path:
                                    type: string
                                  port:
                                    x-kubernetes-int-or-string: true
                                  scheme:
                                    type: string
                                required:
                                - port
                                type: object
                              sleep:
                                properties:
                                  seconds:
                                    format: int64
                                    type: integer
                                required:
                                - seconds
                                type: object
                              tcpSocket:
                                properties:
                                  host:
                                    type: string
                                  port:
                                    x-kubernetes-int-or-string: true
                                required:
                                - port
                                type: object
                            type: object
                          preStop:
                            properties:
                              exec:
                                properties:
                                  command:
                                    items:
                                      type: string
                                    type: array
                                type: object
                              httpGet:
                                properties:
                                  host:
                                    type: string
                                  httpHeaders:
                                    items:
                                      properties:
                                        name:
                                          type: string
                                        value:
                                          type: string
                                      required:
                                      - name
                                      - value
                                      type: object
                                    type: array
                                  path:
                                    type: string
                                  port:
                                    x-kubernetes-int-or-string: true
                                  scheme:
                                    type: string
                                required:
                                - port
                                type: object
                              sleep:
                                properties:
                                  seconds:
                                    format: int64
                                    type: integer
                                required:
                                - seconds
                                type: object
                              tcpSocket:
                                properties:
                                  host:
                                    type: string
                                  port:
                                    x-kubernetes-int-or-string: true
                                required:
                                - port
                                type: object
                            type: object
                          stopSignal:
                            type: string
                        type: object
                      livenessProbe:
                        properties:
                          exec:
                            properties:
                              command:
                                items:
                                  type: string
                                type: array
                            type: object
                          failureThreshold:
                            format: int32
                            type: integer
                          grpc:
                            properties:
                              port:
                                format: int32
                                type: integer
                              service:
                                default: ""
                                type: string
                            required:
                            - port
                            type: object
                          httpGet:
                            properties:
                              host:
                                type: string
                              httpHeaders:
                                items:
                                  properties:
                                    name:
                                      type: string
                                    value:
                                      type: string
                                  required:
                                  - name
                                  - value
                                  type: object
                                type: array
                              path:
                                type: string
                              port:
                                x-kubernetes-int-or-string: true
                              scheme:
                                type: string
                            required:
                            - port
                            type: object
                          initialDelaySeconds:
                            format: int32
                            type: integer
                          periodSeconds:
                            format: int32
                            type: integer
                          successThreshold:
                            format: int32
                            type: integer
                          tcpSocket:
                            properties:
                              host:
                                type: string
                              port:
                                x-kubernetes-int-or-string: true
                            required:
                            - port
                            type: object
                          terminationGracePeriodSeconds:
                            format: int64
                            type: integer
                          timeoutSeconds:
                            format: int32
                            type: integer
                        type: object
                      name:
                        type: string
                      ports:
                        items:
                          properties:
                            containerPort:
                              format: int32
                              type: integer
                            hostIP:
                              type: string
                            hostPort:
                              format: int32
                              type: integer
                            name:
                              type: string
                            protocol:
                              default: TCP
                              type: string
                          required:
                          - containerPort
                          type: object
                        type: array
                      readinessProbe:
                        properties:
                          exec:
                            properties:
                              command:
                                items:
                                  type: string
                                type: array
                            type: object
                          failureThreshold:
                            format: int32
                            type: integer
                          grpc:
                            properties:
                              port:
                                format: int32
                                type: integer
                              service:
                                default: ""
                                type: string
                            required:
                            - port
                            type: object
                          httpGet:
                            properties:
                              host:
                                type: string
                              httpHeaders:
                                items:
                                  properties:
                                    name:
                                      type: string
                                    value:
                                      type: string
                                  required:
                                  - name
                                  - value
                                  type: object
                                type: array
                              path:
                                type: string
                              port:
                                x-kubernetes-int-or-string: true
                              scheme:
                                type: string
                            required:
                            - port
                            type: object
                          initialDelaySeconds:
                            format: int32
                            type: integer
                          periodSeconds:
                            format: int32
                            type: integer
                          successThreshold:
                            format: int32
                            type: integer
                          tcpSocket:
                            properties:
                              host:
                                type: string
                              port:
                                x-kubernetes-int-or-string: true
                            required:
                            - port
                            type: object
                          terminationGracePeriodSeconds:
                            format: int64
                            type: integer
                          timeoutSeconds:
                            format: int32
                            type: integer
                        type: object
                      resizePolicy:
                        items:
                          properties:
                            resourceName:
                              type: string
                            restartPolicy:
                              type: string
                          required:
                          - resourceName
                          - restartPolicy
                          type: object
                        type: array
                      resources:
                        properties:
                          claims:
                            items:
                              properties:
                                name:
                                  type: string
                                request:
                                  type: string
                              required:
                              - name
                              type: object
                            type: array
                          limits:
                            additionalProperties:
                              x-kubernetes-int-or-string: true
                            type: object
                          requests:
                            additionalProperties:
                              x-kubernetes-int-or-string: true
                            type: object
                        type: object
                      restartPolicy:
                        type: string
                      restartPolicyRules:
                        items:
                          properties:
                            action:
                              type: string
                            exitCodes:
                              properties:
                                operator:
                                  type: string
                                values:
                                  items:
                                    format: int32
                                    type: integer
                                  type: array
                              required:
                              - operator
                              type: object
                          required:
                          - action
                          type: object
                        type: array
                      securityContext:
                        properties:
                          allowPrivilegeEscalation:
                            type: boolean
                          appArmorProfile:
                            properties:
                              localhostProfile:
                                type: string
                              type:
                                type: string
                            required:
                            - type
                            type: object
                          capabilities:
                            properties:
                              add:
                                items:
                                  type: string
                                type: array
                              drop:
                                items:
                                  type: string
                                type: array
                            type: object
                          privileged:
                            type: boolean
                          procMount:
                            type: string
                          readOnlyRootFilesystem:
                            type: boolean
                          runAsGroup:
                            format: int64
                            type: integer
                          runAsNonRoot:
                            type: boolean
                          runAsUser:
                            format: int64
                            type: integer
                          seLinuxOptions:
                            properties:
                              level:
                                type: string
                              role:
                                type: string
                              type:
                                type: string
                              user:
                                type: string
                            type: object
                          seccompProfile:
                            properties:
                              localhostProfile:
                                type: string
                              type:
                                type: string
                            required:
                            - type
                            type: object
                          windowsOptions:
                            properties:
                              gmsaCredentialSpec:
                                type: string
                              gmsaCredentialSpecName:
                                type: string
                              hostProcess:
                                type: boolean
                              runAsUserName:
                                type: string
                            type: object
                        type: object
                      startupProbe:
                        properties:
                          exec:
                            properties:
                              command:
                                items:
                                  type: string
                                type: array
                            type: object
                          failureThreshold:
                            format: int32
                            type: integer
                          grpc:
                            properties:
                              port:
                                format: int32
                                type: integer
                              service:
                                default: ""
                                type: string
                            required:
                            - port
                            type: object
                          httpGet:
                            properties:
                              host:
                                type: string
                              httpHeaders:
                                items:
                                  properties:
                                    name:
                                      type: string
                                    value:
                                      type: string
                                  required:
                                  - name
                                  - value
                                  type: object
                                type: array
                              path:
                                type: string
                              port:
                                x-kubernetes-int-or-string: true
                              scheme:
                                type: string
                            required:
                            - port
                            type: object
                          initialDelaySeconds:
                            format: int32
                            type: integer
                          periodSeconds:
                            format: int32
                            type: integer
                          successThreshold:
                            format: int32
                            type: integer
                          tcpSocket:
                            properties:
                              host:
                                type: string
                              port:
                                x-kubernetes-int-or-string: true
                            required:
                            - port
                            type: object
                          terminationGracePeriodSeconds:
                            format: int64
                            type: integer
                          timeoutSeconds:
                            format: int32
                            type: integer
                        type: object
                      stdin:
                        type: boolean
                      stdinOnce:
                        type: boolean
                      terminationMessagePath:
                        type: string
                      terminationMessagePolicy:
                        type: string
                      tty:
                        type: boolean
                      volumeDevices:
                        items:
                          properties:
                            devicePath:
                              type: string
                            name:
                              type: string
                          required:
                          - devicePath
                          - name
                          type: object
                        type: array
                      volumeMounts:
                        items:
                          properties:
                            mountPath:
                              type: string
                            mountPropagation:
                              type: string
                            name:
                              type: string
                            readOnly:
                              type: boolean
                            recursiveReadOnly:
                              type: string
                            subPath:
                              type: string
                            subPathExpr:
                              type: string
                          required:
                          - mountPath
                          - name
                          type: object
                        type: array
                      workingDir:
                        type: string
                    required:
                    - name
                    type: object
                  image:
                    description: The proxy image. Without it, the image in `status.defaultImage` is used.
                    type: string
                  maxConnections:
                    description: The most connections that the proxy accepts. 0 means no limit.
                    format: int64
                    minimum: 0.0
                    type: integer
                  maxSigtermDelay:
                    description: Seconds that the proxy waits for open connections to close after SIGTERM.
                    format: int64
                    minimum: 0.0
                    type: integer
                  minSigtermDelay:
                    description: Seconds that the proxy keeps accepting connections after SIGTERM.
                    format: int64
                    minimum: 0.0
                    type: integer
                  placement:
                    description: Where in the pod the proxy runs.
                    enum:
                    - NativeSidecar
                    - Container
                    type: string
                  quiet:
                    description: Log errors only.
                    type: boolean
                  refreshStrategy:
                    default: background
                    description: When the proxy renews its certificates.
                    enum:
                    - lazy
                    - background
                    type: string
                  resources:
                    description: >-
                      Replaces the default requests of 1 CPU and 2Gi of memory, which are fitted to
                      the namespace's limits.
                    properties:
                      claims:
                        items:
                          properties:
                            name:
                              type: string
                            request:
                              type: string
                          required:
                          - name
                          type: object
                        type: array
                      limits:
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                        type: object
                      requests:
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                        type: object
                    type: object
                  rolloutStrategy:
                    default: Workload
                    description: Whether a change rolls the selected workloads.
                    enum:
                    - Workload
                    - None
                    type: string
                  securityContext:
                    description: >-
                      Replaces the default security context, which meets the `restricted` Pod
                      Security profile.
                    properties:
                      allowPrivilegeEscalation:
                        type: boolean
                      appArmorProfile:
                        properties:
                          localhostProfile:
                            type: string
                          type:
                            type: string
                        required:
                        - type
                        type: object
                      capabilities:
                        properties:
                          add:
                            items:
                              type: string
                            type: array
                          drop:
                            items:
                              type: string
                            type: array
                        type: object
                      privileged:
                        type: boolean
                      procMount:
                        type: string
                      readOnlyRootFilesystem:
                        type: boolean
                      runAsGroup:
                        format: int64
                        type: integer
                      runAsNonRoot:
                        type: boolean
                      runAsUser:
                        format: int64
                        type: integer
                      seLinuxOptions:
                        properties:
                          level:
                            type: string
                          role:
                            type: string
                          type:
                            type: string
                          user:
                            type: string
                        type: object
                      seccompProfile:
                        properties:
                          localhostProfile:
                            type: string
                          type:
                            type: string
                        required:
                        - type
                        type: object
                      windowsOptions:
                        properties:
                          gmsaCredentialSpec:
                            type: string
                          gmsaCredentialSpecName:
                            type: string
                          hostProcess:
                            type: boolean
                          runAsUserName:
                            type: string
                        type: object
                    type: object
                  sqlAdminAPIEndpoint:
                    description: The URL of the Cloud SQL Admin API.
                    type: string
                  telemetry:
                    description: Health checks, metrics and traces.
                    properties:
                      disableMetrics:
                        description: Send nothing to Cloud Monitoring.
                        type: boolean
                      disableTraces:
                        description: Send nothing to Cloud Trace.
                        type: boolean
                      httpPort:
                        description: >-
                          The port for health checks and Prometheus metrics. Without it, the first free
                          port from 9801 is used.
                        format: int32
                        type: integer
                      prometheus:
                        description: Serve Prometheus metrics.
                        type: boolean
                      prometheusNamespace:
                        description: The prefix of Prometheus metric names. Implies `prometheus`.
                        type: string
                      quotaProject:
                        description: The project whose quota pays for Admin API calls.
                        type: string
                      telemetryPrefix:
                        description: The prefix of Cloud Monitoring metric names.
                        type: string
                      telemetryProject:
                        description: The project that receives Cloud Monitoring metrics and Cloud Trace spans.
                        type: string
                      telemetrySampleRate:
                        description: Trace one request in this many.
                        format: int64
                        type: integer
                    type: object
                type: object
              instances:
                description: The database instances that the proxy listens for.
                items:
                  description: >-
                    One database instance, and the TCP port or Unix socket on which the pod reaches
                    it.
                  properties:
                    autoIAMAuthN:
                      description: Log in to the database as the proxy's IAM identity.
                      type: boolean
                    connectionString:
                      description: >-
                        The instance connection name, `project:region:instance`, or a DNS name that
                        resolves to one.
                      type: string
                    hostEnvName:
                      description: An environment variable to set to `127.0.0.1`, in every container.
                      type: string
                    port:
                      description: The TCP port to listen on. Without it, the first free port from 5000 is used.
                      format: int32
                      minimum: 1.0
                      type: integer
                    portEnvName:
                      description: An environment variable to set to the port, in every container.
                      type: string
                    privateIP:
                      description: Connect to the instance's private address.
                      type: boolean
                    psc:
                      description: Connect through Private Service Connect. Excludes `privateIP`.
                      type: boolean
                    unixSocketPath:
                      description: >-
                        The absolute path of a Unix socket to listen on instead of a port. Its
                        directory is shared by every container.
                      type: string
                    unixSocketPathEnvName:
                      description: An environment variable to set to the socket path, in every container.
                      type: string
                  type: object
                minItems: 1
                type: array
              workloadSelector:
                description: The workloads whose pods get the proxy. Cannot be changed.
                properties:
                  kind:
                    description: |-
                      Pod, Deployment, StatefulSet, DaemonSet, ReplicaSet, Job or CronJob; or any other owner of pods, written with
                      its API group, such as `Rollout.argoproj.io`.
                    pattern: \w+(\.\w+)*
                    type: string
                  name:
                    description: The name of one workload. Set either this or `selector`.
                    type: string
                  selector:
                    description: >-
                      Matches the labels of the workload itself, not those of its pod template. An
                      empty selector matches all.
                    properties:
                      matchExpressions:
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              type: string
                            values:
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        type: object
                    type: object
                required:
                - kind
                type: object
            required:
            - instances
            - workloadSelector
            type: object
          status:
            description: >-
              What is selected now, and how much of it runs the current proxy. Its size has a
              fixed limit.
            properties:
              WorkloadStatus:
                description: "Up to 50 of the selected workloads: those that need attention first, then by name."
                items:
                  description: One selected workload.
                  properties:
                    conditions:
                      description: "`WorkloadUpToDate` is true if all its pods run the current proxy."
                      items:
                        properties:
                          lastTransitionTime:
                            format: date-time
                            type: string
                          message:
                            type: string
                          observedGeneration:
                            format: int64
                            type: integer
                          reason:
                            type: string
                          status:
                            type: string
                          type:
                            type: string
                        required:
                        - lastTransitionTime
                        - message
                        - reason
                        - status
                        - type
                        type: object
                      type: array
                    kind:
                      description: Its kind.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    namespace:
                      description: Its namespace.
                      type: string
                    version:
                      description: Its API version, such as `apps/v1`.
                      type: string
                  type: object
                type: array
              conditions:
                description: |-
                  `UpToDate` is true once every workload that needs to roll has been told to. `Ready` is true once those
                  rollouts have replaced every pod, no workload is left without pods, and no proxy is failing.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              currentPods:
                description: How many of those pods have the proxy exactly as it is now specified.
                format: int64
                minimum: 0.0
                type: integer
              defaultImage:
                description: >-
                  The image used while the spec names none. It changes only when the controller
                  is asked to upgrade proxies.
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              pods:
                description: >-
                  How many pods are selected, not counting those that have finished or are
                  terminating.
                format: int64
                minimum: 0.0
                type: integer
              repairs:
                description: |-
                  Failing pods that were deleted to get them a working proxy. An entry counts against its owner's budget
                  until a newer pod is seen with the proxy.
                items:
                  description: >-
                    The pods of one owner that were deleted so that they would come back with the
                    proxy.
                  properties:
                    kind:
                      description: The owner's kind, with its API group unless it is built in.
                      type: string
                    name:
                      description: The owner's name.
                      type: string
                    newestPodTime:
                      description: When the newest selected pod had been created at that point.
                      format: date-time
                      type: string
                    pods:
                      description: The UIDs of the pods. Each is recorded here before it is deleted.
                      items:
                        type: string
                      type: array
                    uid:
                      description: The owner's UID.
                      type: string
                  type: object
                type: array
              workloads:
                description: How many workloads are selected.
                format: int64
                minimum: 0.0
                type: integer
            type: object
        title: AuthProxyWorkload
        type: object
    served: true
    storage: true
    subresources:
      status: {}
