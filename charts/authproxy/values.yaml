# Install one release per cluster: the webhook configurations have fixed names.

nameOverride: ""
fullnameOverride: ""
additionalLabels: {}

image:
  # No image is published: build one with `cargo xtask image authproxy`, push it, and name it here.
  repository: localhost/fixpoint/authproxy
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

crds:
  install: true

# While true, the webhook Service also leads to the pods of the Cloud SQL Auth Proxy Operator, so that no pod misses
# injection while one replaces the other.
takeOver: false

config:
  # Setting this moves every AuthProxyWorkload that names no image to it, and rolls their workloads.
  defaultProxyImage: ""
  # Failing pods without their proxy to delete, per owner, until a replacement gets it. 0 deletes none.
  repairBudget: 3
  # When empty, all.
  watchNamespaces: []
  enableLeaderElection: true
  healthProbeBindAddress: ":8081"
  metricsBindAddress: ":8443"
  metricsSecure: false
  # Also: logLevel, logEncoder, clientQps, clientBurst, maxConcurrentReconciles.

webhook:
  # Private GKE clusters let their API servers reach only 443 and 10250. With deployment.hostNetwork, 10250 is the
  # kubelet's, and 9443 is used in its place.
  port: 10250
  # How long the API server waits for the pod webhook. After that it admits the pod without a proxy.
  timeoutSeconds: 2
  # Pods in these are never sent to the webhook.
  excludedNamespaces: [kube-system]
  # Of the certificate that the controller makes and renews.
  certificateLifetime: 8760h
  # Leaves the certificate and the caBundle to cert-manager instead.
  certManager:
    enabled: false
    # When empty, a self-signed Issuer is created.
    issuerRef: {}
    # When empty, webhook-server-cert, unless helm finds another certificate there.
    secretName: ""

serviceAccount:
  create: true
  automount: true
  annotations: {}
  name: ""

rbac:
  create: true
  # Further owners of pods that AuthProxyWorkloads may select, with every kind between them and their pods.
  #   - {apiGroup: argoproj.io, resources: [rollouts]}
  #   - {apiGroup: serving.knative.dev, resources: [services, configurations, revisions]}
  ownerKinds: []

deployment:
  # All replicas serve the webhook. With only one, pods that are created while it restarts miss their proxy.
  replicaCount: 2
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 256Mi}
  podSecurityContext:
    seccompProfile: {type: RuntimeDefault}
  securityContext:
    runAsNonRoot: true
    readOnlyRootFilesystem: true
    allowPrivilegeEscalation: false
    capabilities: {drop: [ALL]}
  terminationGracePeriodSeconds: 40
  nodeSelector: {kubernetes.io/os: linux}
  # Also: annotations, podAnnotations, podLabels, tolerations, affinity, topologySpreadConstraints, priorityClassName,
  # hostNetwork, dnsPolicy, extraArgs, extraEnv, extraVolumes, extraVolumeMounts.

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# The webhook port stays open to all, because API servers have no address that a policy could name.
networkPolicy:
  enabled: false
  metricsFrom: []
  egress: []

metrics:
  service: {create: false}
  serviceMonitor: {enabled: false}
  prometheusRule: {enabled: false}
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
