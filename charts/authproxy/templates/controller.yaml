{{- define "authproxy.settings" -}}
{{- $config := .Values.config }}
{{- $webhook := .Values.webhook }}
{{- /* On the host's network, 10250 is the kubelet's. */}}
{{- $port := ternary 9443 (int $webhook.port) (and (eq (int $webhook.port) 10250) (not (empty .Values.deployment.hostNetwork))) -}}
image: {{ toJson .Values.image }}
pod: {{ toJson .Values.deployment }}
metrics: {{ toJson .Values.metrics }}
selectorLabels: {{ include "authproxy.selector" . | fromYaml | toJson }}
ports:
  - {name: webhook-server, containerPort: {{ $port }}}
lease: 76941ffa.cloud.google.com
flags:
  leader-elect: {{ toJson $config.enableLeaderElection }}
  zap-log-level: {{ toJson $config.logLevel }}
  zap-encoder: {{ toJson $config.logEncoder }}
  watch-namespaces: {{ join "," $config.watchNamespaces | toJson }}
  {{- /* An empty value would leave the default, and a lone comma is an empty list. */}}
  excluded-namespaces: {{ join "," $webhook.excludedNamespaces | default "," | toJson }}
  webhook-bind-address: ":{{ $port }}"
  {{- range $key, $value := omit $config "enableLeaderElection" "logLevel" "logEncoder" "watchNamespaces" }}
  {{ kebabcase $key }}: {{ toJson $value }}
  {{- end }}
{{- if $webhook.certManager.enabled }}
  webhook-cert-dir: /certificate
volumes:
  - {name: certificate, secret: {secretName: {{ include "authproxy.issuedSecret" . | quote }}}}
volumeMounts:
  - {name: certificate, mountPath: /certificate, readOnly: true}
{{- else }}
  webhook-cert-lifetime: {{ toJson $webhook.certificateLifetime }}
namespaceRules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "authproxy.secret" . }}, {{ include "authproxy.spareSecret" . }}]
    verbs: [get, list, watch, update]
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
{{- end }}
clusterRules:
  - {apiGroups: [cloudsql.cloud.google.com], resources: [authproxyworkloads], verbs: [get, list, watch, patch]}
  - {apiGroups: [cloudsql.cloud.google.com], resources: [authproxyworkloads/status], verbs: [patch]}
  - {apiGroups: [""], resources: [limitranges, resourcequotas], verbs: [list, watch]}
  {{- /* Pods are created only as dry runs, which RBAC cannot tell apart. */}}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create{{ if ne (toString $config.repairBudget) "0" }}, delete{{ end }}]}
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets, replicasets], verbs: [get, list, watch, patch]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  {{- range .Values.rbac.ownerKinds }}
  - {apiGroups: [{{ quote .apiGroup }}], resources: {{ toJson .resources }}, verbs: [get, list, watch, patch]}
  {{- end }}
  {{- if not $webhook.certManager.enabled }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames:
      {{- range list "mutating-core" "mutating" "validating" }}
      - {{ include "authproxy.inherited" . }}-webhook-configuration
      {{- end }}
    verbs: [get, list, watch, update]
  {{- end }}
panels:
  - title: Admission time, 99th percentile
    unit: s
    legend: "{path}"
    expr: histogram_quantile(0.99, sum by (path, le) (rate(fixpoint_webhook_duration_seconds_bucket{SERIES}[$__rate_interval])))
  - title: Admissions
    unit: reqps
    legend: "{path} {result}"
    expr: sum by (path, result) (rate(fixpoint_webhook_duration_seconds_count{SERIES}[$__rate_interval]))
  - title: Rollouts and repairs
    unit: ops
    legend: "{action}"
    expr: sum by (action) (rate(fixpoint_authproxy_actions_total{SERIES}[$__rate_interval]))
{{- end }}
{{- include "fixpoint.controller" (list . (include "authproxy.settings" .)) }}
