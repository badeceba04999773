{{/* The webhook's objects keep the names that the Cloud SQL Auth Proxy Operator gave them, to take their place. */}}
{{- define "authproxy.inherited" -}}
cloud-sql-proxy-operator-{{ . }}
{{- end }}

{{- define "authproxy.secret" -}}
webhook-server-cert
{{- end }}

{{- define "authproxy.selector" -}}
control-plane: controller-manager
{{ include "fixpoint.selectorLabels" . }}
{{- end }}
