{{- if .Values.webhook.certManager.enabled }}
{{- $labels := include "fixpoint.labels" . | fromYaml | toJson }}
{{- $issuer := include "authproxy.inherited" "selfsigned-issuer" }}
{{- $host := printf "%s.%s.svc" (include "authproxy.inherited" "webhook-service") .Release.Namespace -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ include "authproxy.inherited" "serving-cert" }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ $labels }}
spec:
  secretName: {{ include "authproxy.issuedSecret" . }}
  dnsNames: [{{ $host }}, {{ $host }}.cluster.local]
  issuerRef: {{ .Values.webhook.certManager.issuerRef | default (dict "kind" "Issuer" "name" $issuer) | toJson }}
{{- if not .Values.webhook.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $issuer }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ $labels }}
spec:
  selfSigned: {}
{{- end }}
{{- end }}
