{{- define "doresource.settings" -}}
{{- $values := .Values }}
{{- /* Ports, probes and RBAC follow from these flags, so they are picked out of the arguments. */}}
{{- $shaping := dict "metrics-secure" true "health-probe-bind-address" ":8081" }}
{{- $rest := list }}
{{- range $values.manager.args }}
{{- $parts := regexReplaceAll "^--?" . "" | splitn "=" 2 }}
{{- if has $parts._0 (list "leader-elect" "metrics-secure") }}
{{- $_ := set $shaping $parts._0 (has (lower ($parts._1 | default "true")) (list "true" "t" "1")) }}
{{- else if has $parts._0 (list "metrics-bind-address" "health-probe-bind-address" "leader-election-namespace") }}
{{- $_ := set $shaping $parts._0 (required (printf "manager.args: write %s=VALUE as one argument" .) $parts._1) }}
{{- else }}
{{- $rest = append $rest . }}
{{- end }}
{{- end }}
{{- $reference := include "doresource.image" (list . $values.image) }}
{{- $tag := regexFind ":[^:/]+$" $reference }}
{{- $monitor := $values.metrics.serviceMonitor }}
{{- $pullSecrets := list }}
{{- range $values.imagePullSecrets }}{{ $pullSecrets = append $pullSecrets .name }}{{ end -}}
image:
  pullPolicy: {{ $values.image.pullPolicy }}
  {{- if contains "@" $reference }}
  repository: {{ splitList "@" $reference | first | toJson }}
  digest: {{ splitList "@" $reference | last | toJson }}
  {{- else }}
  repository: {{ trimSuffix $tag $reference | toJson }}
  tag: {{ trimPrefix ":" $tag | default "latest" | toJson }}
  {{- end }}
deploymentName: {{ include "doresource.manager" . | toJson }}
serviceAccountName: {{ include "doresource.serviceAccountName" . | toJson }}
containerName: manager
selectorLabels:
  {{- include "fixpoint.selectorLabels" . | nindent 2 }}
  app.kubernetes.io/component: manager
  control-plane: controller-manager
pod: {{ merge (dict "extraArgs" $rest) $values.manager (pick $values "replicaCount" "resources" "podSecurityContext" "securityContext" "terminationGracePeriodSeconds" "nodeSelector" "tolerations" "affinity" "priorityClassName") | toJson }}
metrics:
  service: {{ merge (dict "create" (and $values.metrics.service.enabled (ne (get $shaping "metrics-bind-address" | default "0") "0"))) $values.metrics.service | toJson }}
  serviceMonitor: {{ merge (dict "additionalLabels" $monitor.labels "telemetryPath" $monitor.path "tlsConfig" ($monitor.tlsConfig | default (dict "insecureSkipVerify" $monitor.insecureSkipVerify))) $monitor | toJson }}
stuckAfterSeconds: 7200
lease: e2b1711b.pulumi.com
flags:
  {{- toYaml $shaping | nindent 2 }}
  graceful-shutdown-timeout: {{ sub $values.terminationGracePeriodSeconds 3 | max 1 }}s
  watch-namespaces: {{ join "," $values.watchNamespaces | toJson }}
  composite-api-groups: {{ join "," $values.compositeApiGroups | toJson }}
  runner-mode: {{ $values.runner.mode }}
  runner-namespace-mode: {{ $values.runner.namespaceMode }}
  runner-timeout: {{ toJson $values.runner.timeout }}
  runner-idle-timeout: {{ toJson $values.runner.idleTimeout }}
  runner-image: {{ include "doresource.image" (list . $values.runnerImage) | toJson }}
  runner-image-pull-policy: {{ toJson $values.runnerImage.pullPolicy }}
  runner-image-pull-secrets: {{ join "," $pullSecrets | toJson }}
  {{- with $values.runner.template }}
  {{- /* The kubelet would take $(NAME) in an argument for a variable of the controller's own. */}}
  runner-template: {{ toJson . | replace "$" "\\u0024" | toJson }}
  {{- end }}
  require-provider-ref: {{ $values.policy.requireProviderRef }}
  require-secret-grant: {{ $values.policy.requireSecretGrant }}
  protect-profiles: {{ $values.policy.protectProfiles }}
  {{- if $values.pluginCache.enabled }}
  plugin-cache-pvc: {{ include "doresource.claim" . | toJson }}
  plugin-cache-mount-path: {{ toJson $values.pluginCache.mountPath }}
  {{- if include "fixpoint.isOpenShift" . }}
  plugin-cache-fs-group: none
  {{- end }}
  {{- end }}
namespaceRules:
# The state of resources, runners' keys, and credentials.
- {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, patch, delete]}
{{- include "doresource.runnerRules" . }}
clusterRules:
- {apiGroups: [do.pulumi.com], resources: [doproviders, docompositedefinitions], verbs: [get, list, watch, patch]}
- {apiGroups: [do.pulumi.com], resources: [doproviders/status, docompositedefinitions/status], verbs: [patch]}
- {apiGroups: [do.pulumi.com], resources: [docompositedefinitions/finalizers], verbs: [update]}
- {apiGroups: [do.pulumi.com], resources: [docompositedefinitionrevisions], verbs: [get, list, watch, create, delete]}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list, watch, create, update, patch, delete]}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions/status], verbs: [patch]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
{{- if $values.watchNamespaces }}
# A revision or a generated CRD is removed only if no namespace at all uses it.
- {apiGroups: [do.pulumi.com], resources: [docomposites], verbs: [list]}
- {apiGroups: {{ include "doresource.typedGroups" . }}, resources: ["*"], verbs: [list]}
{{- else }}
{{- include "doresource.tenantRules" . }}
{{- end }}
{{- end }}
{{- include "fixpoint.controller" (list . (include "doresource.settings" .)) }}
