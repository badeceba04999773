{{/* Copied from charts/library by `cargo xtask generate`. */}}
{{/* The dashboard's panels, three to a row. SERIES stands for the release's label matchers. */}}
{{- define "fixpoint.panels" -}}
- title: Writes
  unit: ops
  legend: "{controller} {target} {outcome}"
  expr: sum by (controller, target, outcome) (rate(fixpoint_writes_total{SERIES}[$__rate_interval]))
- title: Prunes
  unit: ops
  legend: "{controller} {outcome}"
  expr: sum by (controller, outcome) (rate(fixpoint_prunes_total{SERIES}[$__rate_interval]))
- title: Loops slowed
  unit: ops
  legend: "{controller} {manager}"
  expr: sum by (controller, manager) (rate(fixpoint_loops_slowed_total{SERIES}[$__rate_interval]))
- title: Reconciles
  unit: ops
  legend: "{controller} {result}"
  expr: sum by (controller, result) (rate(controller_runtime_reconcile_total{SERIES}[$__rate_interval]))
- title: Reconcile time, 99th percentile
  unit: s
  legend: "{controller}"
  expr: histogram_quantile(0.99, sum by (controller, le) (rate(controller_runtime_reconcile_time_seconds_bucket{SERIES}[$__rate_interval])))
- title: Status size, 99th percentile
  unit: bytes
  legend: "{controller}"
  expr: histogram_quantile(0.99, sum by (controller, le) (rate(fixpoint_status_bytes_bucket{SERIES}[$__rate_interval])))
- title: Queue depth
  unit: short
  legend: "{pod} {controller}"
  expr: sum by (pod, controller) (workqueue_depth{SERIES})
- title: Time in queue, 99th percentile
  unit: s
  legend: "{controller}"
  expr: histogram_quantile(0.99, sum by (controller, le) (rate(workqueue_queue_duration_seconds_bucket{SERIES}[$__rate_interval])))
- title: Busy workers
  unit: percentunit
  legend: "{pod} {controller}"
  expr: controller_runtime_active_workers{SERIES} / controller_runtime_max_concurrent_reconciles{SERIES}
- title: API requests
  unit: reqps
  legend: "{method} {code}"
  expr: sum by (method, code) (rate(rest_client_requests_total{SERIES}[$__rate_interval]))
- title: API latency, 99th percentile
  unit: s
  legend: "{verb}"
  expr: histogram_quantile(0.99, sum by (verb, le) (rate(rest_client_request_duration_seconds_bucket{SERIES}[$__rate_interval])))
- title: Wait for the rate limit, 99th percentile
  unit: s
  legend: "{pod}"
  expr: histogram_quantile(0.99, sum by (pod, le) (rate(rest_client_rate_limiter_duration_seconds_bucket{SERIES}[$__rate_interval])))
- title: Leaders
  unit: short
  legend: "{name} {pod}"
  expr: leader_election_master_status{SERIES} == 1
- title: Memory
  unit: bytes
  legend: "{pod}"
  expr: process_resident_memory_bytes{SERIES}
- title: CPU cores
  unit: short
  legend: "{pod}"
  expr: rate(process_cpu_seconds_total{SERIES}[$__rate_interval])
{{- end }}

{{/* A ConfigMap for Grafana's dashboard sidecar. */}}
{{- define "fixpoint.dashboard" -}}
{{- $options := (.Values.metrics).dashboard | default dict }}
{{- if $options.enabled }}
{{- $source := dict "type" "prometheus" "uid" "${datasource}" }}
{{- $panels := list }}
{{- range $index, $panel := concat (include "fixpoint.panels" . | fromYamlArray) (.settings.panels | default list) }}
{{- $expr := replace "SERIES" (include "fixpoint.series" $) $panel.expr }}
{{- $legend := $panel.legend | replace "{" "{{" | replace "}" "}}" }}
{{- $panels = append $panels (dict
  "id" (add1 $index) "type" "timeseries" "title" $panel.title "datasource" $source
  "gridPos" (dict "w" 8 "h" 8 "x" (mod $index 3 | mul 8) "y" (div $index 3 | mul 8))
  "fieldConfig" (dict "defaults" (dict "unit" $panel.unit "min" 0) "overrides" list)
  "targets" (list (dict "refId" "A" "datasource" $source "expr" $expr "legendFormat" $legend))) }}
{{- end }}
{{- $release := printf "%s/%s" .Release.Namespace .fullname }}
{{- $dashboard := dict
  "title" (printf "Fixpoint: %s" $release) "uid" (printf "fixpoint-%s" (sha256sum $release | trunc 12))
  "tags" (list "fixpoint") "schemaVersion" 39 "refresh" "1m" "time" (dict "from" "now-6h" "to" "now")
  "templating" (dict "list" (list (dict "name" "datasource" "type" "datasource" "query" "prometheus")))
  "panels" $panels }}
---
apiVersion: v1
kind: ConfigMap
{{ include "fixpoint.metadata" (list . (printf "%s-dashboard" .fullname) $options.labels $options.annotations) }}
data:
  {{ printf "%s-%s.json" .Release.Namespace .fullname }}: | {{- toPrettyJson $dashboard | nindent 4 }}
{{- end }}
{{- end }}
