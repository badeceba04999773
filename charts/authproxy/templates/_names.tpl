{{/* The webhook's objects keep the names that the Cloud SQL Auth Proxy Operator gave them, to take their place. */}}
{{- define "authproxy.inherited" -}}
cloud-sql-proxy-operator-{{ . }}
{{- end }}

{{- define "authproxy.secret" -}}
webhook-server-cert
{{- end }}

{{/* Takes its place where another operator has the usual name. */}}
{{- define "authproxy.spareSecret" -}}
{{ include "authproxy.inherited" "webhook-service-cert" }}
{{- end }}

{{/* The Secret for cert-manager to fill, which would overwrite any certificate that it finds there. */}}
{{- define "authproxy.issuedSecret" -}}
{{- $usual := include "authproxy.secret" . }}
{{- $certificate := include "authproxy.inherited" "serving-cert" }}
{{- $found := lookup "v1" "Secret" .Release.Namespace $usual }}
{{- $foreign := and $found (ne (dig "metadata" "annotations" "cert-manager.io/certificate-name" "" $found) $certificate) }}
{{- $spare := include "authproxy.spareSecret" . }}
{{- $inUse := lookup "v1" "Secret" .Release.Namespace $spare }}
{{- .Values.webhook.certManager.secretName | default (ternary $usual $spare (empty (or $foreign $inUse))) }}
{{- end }}

{{- define "authproxy.selector" -}}
control-plane: controller-manager
{{ include "fixpoint.selectorLabels" . }}
{{- end }}
