# The value names of kro's chart work here too.

nameOverride: ""
fullnameOverride: ""
# Labels for every object.
additionalLabels: {}
metadata:
  includeHelmChart: true
  includeManagedBy: true

image:
  # No image is published: build one with `cargo xtask image`, push it to your registry, and name it here.
  repository: localhost/fixpoint/graph-instance
  # Defaults to the chart's appVersion. A digest wins over the tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

crds:
  # CRDs are upgraded with the release, and kept when it is uninstalled.
  install: true

serviceAccount:
  create: true
  automount: true
  annotations: {}
  name: ""

rbac:
  create: true
  # unrestricted: the controller may do anything, so a definition may hold any kind.
  # aggregation: it gets what it needs itself, plus ClusterRoles labelled rbac.kro.run/aggregate-to-controller=true.
  mode: unrestricted
  # In aggregation mode, lets the controller act as the ServiceAccount that a definition names. GraphKind implies it.
  impersonate: false

deployment:
  # Per shard. One replica leads; the others keep warm caches.
  replicaCount: 1
  # The metrics port, unless config.metricsBindAddress is set.
  containerPort: 8078
  annotations: {}
  podAnnotations: {}
  podLabels: {}
  podSecurityContext:
    seccompProfile:
      type: RuntimeDefault
  securityContext:
    runAsNonRoot: true
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities:
      drop: [ALL]
  resources:
    requests:
      cpu: 50m
      memory: 64Mi
    limits:
      cpu: 1000m
      memory: 1024Mi
  # Keep this above config.gracefulShutdownTimeout, to leave time for releasing the Lease.
  terminationGracePeriodSeconds: 75
  nodeSelector:
    kubernetes.io/os: linux
  tolerations: []
  affinity: {}
  # When empty, replicas prefer different nodes.
  topologySpreadConstraints: []
  priorityClassName: ""
  hostNetwork: false
  dnsPolicy: ClusterFirst
  extraArgs: []
  # For example OTEL_EXPORTER_OTLP_ENDPOINT, to send traces.
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  # More containers, such as a collector for traces.
  extraSidecars: []

# One Deployment for each entry. They must not overlap, and an instance that is in none is not reconciled.
#   - {name: blue, namespaces: [team-a, team-b]}
#   - {name: green, labelSelector: "shard=green"}
shards: []

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

networkPolicy:
  enabled: false
  # Peers that may scrape metrics. When empty, none may.
  metricsFrom: []
  # When empty, egress is open. Otherwise the rules must admit the API server.
  egress: []

# The controller's flags. A value that is not set leaves the controller's default, which its --help shows.
config:
  enableLeaderElection: true
  healthProbeBindAddress: ":8079"
  # Serve metrics over TLS, to tokens that are bound to the <fullname>-metrics-reader ClusterRole.
  metricsSecure: false
  # Deleting a definition then deletes its CRD, and with it every instance.
  allowCRDDeletion: false
  # For example {CELOmitFunction: true}.
  featureGates: {}
  # maxCollectionSize, maxCollectionDimensionSize, maxGraphRevisions
  rgd: {}
  # requeueInterval
  instance: {}
  # metricsBindAddress:
  # logLevel:
  # logEncoder:
  # development:
  # clientQps:
  # clientBurst:
  # gracefulShutdownTimeout:
  # watchNamespaces:
  # watchLabelSelector:
  # leaderElectionNamespace:
  # leaderElectionLeaseDuration:
  # leaderElectionRenewDeadline:
  # leaderElectionRetryPeriod:
  # resourceGraphDefinitionConcurrentReconciles:
  # resourceGraphDefinitionProgressRequeueDelay:
  # applyConcurrency:
  # celCostLimit:
  # watchSyncTimeout:
  # graphConcurrentReconciles:
  # graphRevisionConcurrentReconciles:
  # dynamicControllerConcurrentReconciles:
  # dynamicControllerDefaultResyncPeriod:
  # dynamicControllerDefaultQueueMaxRetries:
  # dynamicControllerRateLimiterMinDelay:
  # dynamicControllerRateLimiterMaxDelay:
  # dynamicControllerRateLimiterRateLimit:
  # dynamicControllerRateLimiterBurstLimit:

metrics:
  service:
    create: false
    type: ClusterIP
    port: 8078
    labels: {}
    annotations: {}
  # Needs the Prometheus Operator. It implies the Service.
  serviceMonitor:
    enabled: false
    additionalLabels: {}
    interval: 1m
    scrapeTimeout: 10s
    telemetryPath: /metrics
    targetLabels: []
    metricRelabelings: []
    relabelings: []
    # With config.metricsSecure. When empty, the self-signed certificate is not verified.
    tlsConfig: {}
  # Alert rules. They and the dashboard select series by the ServiceMonitor's namespace and service labels.
  prometheusRule:
    enabled: false
    additionalLabels: {}
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"
    annotations: {}
