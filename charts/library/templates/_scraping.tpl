{{/* Unlike a release's name, a Service's has no dot and starts with a letter. */}}
{{- define "fixpoint.metricsService" -}}
{{- $name := regexReplaceAll "^[0-9]" (replace "." "-" .fullname) "r${0}" }}
{{- include "fixpoint.suffixed" (list $name "metrics") }}
{{- end }}

{{/* Selects this release's series, by the labels that a ServiceMonitor gives them. */}}
{{- define "fixpoint.series" -}}
namespace="{{ .Release.Namespace }}",service="{{ include "fixpoint.metricsService" . }}"
{{- end }}

{{/* The metrics Service and its ServiceMonitor. */}}
{{- define "fixpoint.scraping" -}}
{{- $service := (.settings.metrics).service | default dict }}
{{- $monitor := (.settings.metrics).serviceMonitor | default dict }}
{{- $marker := dict "fixpoint.dev/service" "metrics" }}
{{- if or $service.create $monitor.enabled }}
{{- if not .metricsPort }}{{ fail "a metrics Service or ServiceMonitor is enabled, but the metrics address is off" }}{{ end }}
---
apiVersion: v1
kind: Service
{{ include "fixpoint.metadata" (list . (include "fixpoint.metricsService" .) (merge (dict) $marker ($service.labels | default dict)) $service.annotations) }}
spec:
  type: {{ $service.type | default "ClusterIP" }}
  selector: {{ toJson .selector }}
  ports:
    - name: metrics
      port: {{ $service.port | default .metricsPort | int }}
      targetPort: metrics
{{- end }}
{{- if $monitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "fixpoint.metadata" (list . .fullname $monitor.additionalLabels $monitor.annotations) }}
spec:
  namespaceSelector:
    matchNames: [{{ quote .Release.Namespace }}]
  selector:
    matchLabels: {{ merge (dict) $marker .selector | toJson }}
  {{- with $monitor.targetLabels }}
  targetLabels: {{ toJson . }}
  {{- end }}
  endpoints:
    - port: metrics
      path: {{ $monitor.telemetryPath | default "/metrics" | quote }}
      {{- range $field := list "interval" "scrapeTimeout" "metricRelabelings" "relabelings" }}
      {{- with get $monitor $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- if get .settings.flags "metrics-secure" }}
      scheme: https
      bearerTokenFile: {{ $monitor.bearerTokenFile | default "/var/run/secrets/kubernetes.io/serviceaccount/token" | quote }}
      {{- /* Without a certificate of the user's, the controller signs its own. */}}
      tlsConfig: {{ $monitor.tlsConfig | default (dict "insecureSkipVerify" true) | toJson }}
      {{- end }}
{{- end }}
{{- end }}
