{{- define "stack.rules" -}}
- apiGroups: [pulumi.com]
  resources: [stacks, programs]
  verbs: [get, list, watch]
- apiGroups: [pulumi.com]
  resources: [stacks, stacks/status, programs/status]
  verbs: [patch]
- apiGroups: [auto.pulumi.com]
  resources: [workspaces, updates]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [auto.pulumi.com]
  resources: [workspaces/status, updates/status]
  verbs: [patch]
- apiGroups: [pulumi.com, auto.pulumi.com]
  resources: [stacks/finalizers, workspaces/finalizers, updates/finalizers]
  verbs: [update]
- apiGroups: [auto.pulumi.com]
  resources: [workspaces/rpc]
  verbs: [use]
- apiGroups: [apps]
  resources: [statefulsets]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [secrets, services]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, patch]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create, patch]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
- apiGroups: [source.toolkit.fluxcd.io]
  resources: ["*"]
  verbs: [get, list, watch]
{{- range .Values.rbac.extraRules }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{- define "stack.settings" -}}
{{- $values := .Values }}
{{- $image := deepCopy $values.image }}
{{- /* With no host, a node would pull a stranger's image from Docker Hub. */}}
{{- $registry := $image.registry | default (ternary "localhost" "" (eq $image.repository "fixpoint/stack")) }}
{{- $_ := set $image "repository" (list $registry $image.repository | compact | join "/") }}
{{- $account := include "fixpoint.serviceAccountName" . }}
{{- $confined := and $values.rbac.createRole (not $values.rbac.createClusterRole) }}
{{- $limit := $values.flux.maxUntarSizeBytes -}}
image: {{ toJson $image }}
pod: {{ merge (dict "annotations" $values.deploymentAnnotations) (omit $values "library" "global") | toJson }}
deploymentName: {{ include "fixpoint.suffixed" (list (include "fixpoint.fullname" .) "controller-manager") | toJson }}
containerName: manager
fingerprintKey: true
ports: {{ toJson $values.extraPorts }}
{{- /* git needs a scratch folder. A mount of the user's own takes its place. */}}
{{- if not (regexMatch `"mountPath":"/tmp/?"` (toJson $values.extraVolumeMounts)) }}
volumes: [{name: git-scratch, emptyDir: {medium: Memory, sizeLimit: 64Mi}}]
volumeMounts: [{name: git-scratch, mountPath: /tmp}]
{{- end }}
metrics:
  service: {create: true, annotations: {{ toJson $values.serviceAnnotations }}}
  serviceMonitor: {{ toJson $values.serviceMonitor }}
env:
  - {name: AGENT_IMAGE, value: {{ include "fixpoint.image" (list . $image) | toJson }}}
  - {name: AGENT_IMAGE_PULL_POLICY, value: {{ toJson $image.pullPolicy }}}
lease: operator.pulumi.com
flags:
  leader-elect: true
  health-probe-bind-address: ":8081"
  metrics-bind-address: ":8383"
  metrics-secure: {{ toJson $values.controller.metricsSecure }}
  zap-log-level: {{ toJson $values.controller.logLevel }}
  zap-encoder: {{ toJson $values.controller.logFormat }}
  leader-election-lease-duration: {{ toJson ($values.leaderElection).leaseDuration }}
  leader-election-renew-deadline: {{ toJson ($values.leaderElection).renewDeadline }}
  leader-election-retry-period: {{ toJson ($values.leaderElection).retryPeriod }}
  kube-api-timeout: {{ toJson ($values.kubeAPI).timeout }}
  flux-max-untar-size-bytes: {{ toJson $limit }}
  git-max-size-bytes: {{ toJson ($values.git).maxSizeBytes }}
  pod-sa-name: {{ toJson $account }}
  {{- if include "fixpoint.isOpenShift" . }}
  cluster-assigns-user: true
  {{- end }}
  watch-namespaces: {{ $confined | ternary .Release.Namespace "" | toJson }}
{{- if $values.rbac.createClusterRole }}
clusterRules:
  {{- include "stack.rules" . | nindent 2 }}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [stacks.pulumi.com, programs.pulumi.com, workspaces.auto.pulumi.com, updates.auto.pulumi.com]
    verbs: [get]
{{- end }}
namespaceRules:
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [{{ toJson $account }}]
    verbs: [create]
  {{- if $values.rbac.createRole }}
  {{- include "stack.rules" . | nindent 2 }}
  {{- end }}
panels:
  - {title: Stacks, unit: short, legend: "{pod}", expr: "stacks_active{SERIES}"}
  - {title: Failing Stacks, unit: short, legend: "{name}", expr: "stacks_failing{SERIES} == 1"}
  - {title: Reconciling Stacks, unit: short, legend: "{name}", expr: "stacks_reconciling{SERIES} == 1"}
{{- end }}
{{- include "fixpoint.controller" (list . (include "stack.settings" .)) }}
