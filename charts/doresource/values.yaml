# The value names of doplane's chart work here too.

# To upgrade a doplane release in place, set this to doplane: a Deployment's selector cannot change.
nameOverride: ""
fullnameOverride: ""
# Labels for every object.
additionalLabels: {}

# No image is published: build both with `cargo xtask image`, push them to your registry, and name them here.
# A fullName wins over a digest, and a digest over the tag, which defaults to the chart's appVersion.
image:
  fullName: ""
  repository: localhost/fixpoint/doresource
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
runnerImage:
  fullName: ""
  repository: localhost/fixpoint/doresource-runner
  tag: ""
  digest: ""
  pullPolicy: ""
# For both images. With runner.namespaceMode=resource, each tenant's namespace needs them too.
imagePullSecrets: []

crds:
  # CRDs are upgraded with the release, and kept when it is uninstalled.
  install: true

# API groups, besides typed.do.pulumi.com, in which definitions may serve kinds.
compositeApiGroups: []
# When empty, all namespaces are watched. Otherwise the controller gets rights to Secrets in these only.
watchNamespaces: []

runner:
  # pool: long-lived pods that keep plugins warm. job: one Job for each operation.
  mode: pool
  # operator: runners, and the Secrets that objects name, are in the release's namespace.
  # resource: they are in each object's own, which keeps tenants apart.
  namespaceMode: operator
  # For starting a runner, and for calls that change nothing. Changes have their provider's limits, or spec.timeouts.
  timeout: 10m
  # Keep this above the poll interval, or each poll starts a pod.
  idleTimeout: 15m
  # For every runner pod, in the form of a profile's spec.runner: serviceAccountName, resources, env, volumes,
  # volumeMounts, nodeSelector, tolerations, affinity, priorityClassName, labels and annotations.
  template: {}

policy:
  # Accept only resources that name a DoProvider, so that none evades its allowedResources.
  requireProviderRef: false
  # Objects may name a Secret of the release's namespace only if its annotation fixpoint.dev/granted-to lists theirs.
  # Turn this off only if everyone who can create a DoResource may read all of those Secrets.
  requireSecretGrant: true
  # Hold up the deletion of a DoProvider or DoProviderConfig until no resource names it.
  protectProfiles: false

# A volume that runners share, so that each plugin is downloaded once.
pluginCache:
  enabled: false
  create: true
  existingClaim: ""
  storageClassName: ""
  accessModes: [ReadWriteMany]
  size: 5Gi
  mountPath: /var/lib/doplane/pulumi-home

serviceAccount:
  create: true
  name: ""
  annotations: {}

rbac:
  create: true
  # Create viewer, editor and admin ClusterRoles for DoResources, for you to bind.
  aggregateRoles: true

# Per shard. One replica leads; the others keep warm caches.
replicaCount: 1
manager:
  # The controller's flags, as its --help lists them. Write them as --flag=value.
  args:
    - --metrics-bind-address=:8443
    - --leader-elect
    - --health-probe-bind-address=:8081
  podAnnotations: {}
  podLabels: {}
  # For example OTEL_EXPORTER_OTLP_ENDPOINT, to send traces.
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
resources:
  requests:
    cpu: 10m
    memory: 128Mi
  limits:
    cpu: 500m
    memory: 1Gi
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
# An operation that is cut short goes on in its runner, and the next leader collects its result.
terminationGracePeriodSeconds: 10
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""

# One Deployment for each entry. They must not overlap, and an object that is in none is not reconciled.
#   - {name: blue, namespaces: [team-a, team-b]}
shards: []

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

networkPolicy:
  enabled: false
  # Peers that may scrape metrics. When empty, none may.
  metricsFrom: []
  # When empty, egress is open. Otherwise the rules must admit the API server, and port 9443 of runner pods.
  egress: []

metrics:
  service:
    enabled: true
    type: ClusterIP
    port: 8443
    annotations: {}
  # Needs the Prometheus Operator. It implies the Service.
  serviceMonitor:
    enabled: false
    labels: {}
    annotations: {}
    interval: ""
    scrapeTimeout: ""
    path: /metrics
    tlsConfig: {}
    # Used when tlsConfig is empty. The controller signs its own certificate unless it is given one.
    insecureSkipVerify: true
    bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
    metricRelabelings: []
    relabelings: []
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
