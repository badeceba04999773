# The value names of the Pulumi Kubernetes Operator's chart work here too.

nameOverride: ""
fullnameOverride: ""
# Labels for every object.
additionalLabels: {}

# Holds the controller, and the agent that workspace pods copy from it.
image:
  # No image is published: build one with `cargo xtask image stack`, push it to your registry, and name it here.
  # With neither set, it is localhost/fixpoint/stack, as loaded from its archive.
  registry: ""
  repository: fixpoint/stack
  # Defaults to the chart's appVersion. A digest wins over the tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
# For the controller's pod. Workspace pods use those of their service account or podTemplate.
imagePullSecrets: []

crds:
  # CRDs are upgraded with the release, and kept when it is uninstalled.
  install: true

controller:
  logLevel: info
  logFormat: console
  # Serve metrics over TLS, to tokens that are bound to the <fullname>-metrics-reader ClusterRole.
  metricsSecure: true

leaderElection:
  leaseDuration: 60s
  renewDeadline: 45s
  retryPeriod: 10s

kubeAPI:
  timeout: 30s

flux:
  # The most that an artifact may hold. Empty means 100 MiB, and -1 no limit.
  maxUntarSizeBytes: ""
git:
  # The most that a checkout may take with its history. Empty means 2 GiB, and -1 no limit.
  maxSizeBytes: ""

serviceAccount:
  create: true
  annotations: {}
  name: ""

rbac:
  create: true
  createClusterRole: true
  # With createClusterRole off, this confines the controller to the release's namespace.
  createRole: false
  # Adds the four kinds to the cluster's view, edit and admin roles.
  createClusterAggregationRoles: true
  # For example, to read sources outside Flux's own API group.
  extraRules: []

# Per shard. One replica leads; the others keep warm caches.
replicaCount: 1
# Runs belong to their workspace pods, and go on while the controller is replaced.
terminationGracePeriodSeconds: 300
resources:
  requests:
    cpu: 200m
    memory: 128Mi
  limits:
    # Each poll of a branch in progress is a git process.
    memory: 512Mi
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
deploymentAnnotations: {}
serviceAnnotations: {}
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
priorityClassName: ""
initContainers: []
extraArgs: []
# For example MAX_CONCURRENT_RECONCILES, SSH_KNOWN_HOSTS or OTEL_EXPORTER_OTLP_ENDPOINT.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
extraPorts: []
extraSidecars: []

# One Deployment for each entry. They must not overlap, and a Stack that is in none is not reconciled.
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
  # When empty, egress is open. Otherwise the rules must admit the API server, workspace pods and git servers.
  egress: []

# Needs the Prometheus Operator. It also takes interval, scrapeTimeout, additionalLabels and tlsConfig.
serviceMonitor:
  enabled: false

metrics:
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
