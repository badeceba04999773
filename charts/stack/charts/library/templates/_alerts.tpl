{{/* Copied from charts/library by `cargo xtask generate`. */}}
{{- define "fixpoint.alerts" -}}
{{- $options := (.Values.metrics).prometheusRule | default dict }}
{{- if $options.enabled }}
{{- $series := include "fixpoint.series" . }}
{{- $controller := "{{ $labels.controller }}" }}
{{- $name := "{{ $labels.name }}" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "fixpoint.metadata" (list . .fullname $options.additionalLabels) }}
spec:
  groups:
    - name: {{ printf "%s.health" .fullname | quote }}
      rules:
        - alert: FixpointDown
          expr: absent(fixpoint_build_info{ {{- $series -}} })
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: No replica of {{ .fullname }} can be scraped.
        {{- with .Values.shards }}
        {{- /* A shard with no replica has no series to be zero, so count the Leases: one a shard, and the plain one. */}}
        - alert: FixpointShardDown
          expr: >-
            count by (namespace, service) (count by (namespace, service, name) (leader_election_master_status{ {{- $series -}} }))
            < {{ add1 (len .) }}
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: A shard of {{ $.fullname }} has no replica that can be scraped.
        {{- end }}
        - alert: FixpointNoLeader
          expr: max by (namespace, service, name) (leader_election_master_status{ {{- $series -}} }) == 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No replica acts as the holder of Lease {{ $name }}, so its objects are not reconciled.
        - alert: FixpointReconcileErrors
          expr: >-
            sum by (namespace, service, controller) (rate(controller_runtime_reconcile_errors_total{ {{- $series -}} }[30m]))
            / sum by (namespace, service, controller) (rate(controller_runtime_reconcile_total{ {{- $series -}} }[30m])) > 0.5
          for: 45m
          labels: {severity: warning}
          annotations:
            summary: Most reconciles of {{ $controller }} fail. The logs name the objects.
        - alert: FixpointReconcilePanics
          expr: sum by (namespace, service, controller) (increase(controller_runtime_reconcile_panics_total{ {{- $series -}} }[30m])) > 0
          labels: {severity: warning}
          annotations:
            summary: A reconcile of {{ $controller }} panicked. Other objects are unaffected, but this is a bug.
        - alert: FixpointReconcileStuck
          expr: max by (namespace, service, controller) (workqueue_longest_running_processor_seconds{ {{- $series -}} }) > {{ .settings.stuckAfterSeconds | default 600 | int }}
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: One reconcile of {{ $controller }} has been running for too long.
        - alert: FixpointBacklog
          expr: >-
            histogram_quantile(0.9, sum by (namespace, service, controller, le)
            (rate(workqueue_queue_duration_seconds_bucket{ {{- $series -}} }[10m]))) > 60
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: Work for {{ $controller }} waits over a minute. Raise its concurrency or client rate, or shard it.
        - alert: FixpointAPIErrors
          expr: >-
            sum by (namespace, service) (rate(rest_client_requests_total{ {{- $series -}} ,code=~"5..|429|401|403|<error>"}[10m]))
            / sum by (namespace, service) (rate(rest_client_requests_total{ {{- $series -}} }[10m])) > 0.2
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The API server fails or refuses over a fifth of the requests of {{ .fullname }}.
    - name: {{ printf "%s.laws" .fullname | quote }}
      rules:
        - alert: FixpointWriteLoop
          expr: sum by (namespace, service, controller, manager) (increase(fixpoint_loops_slowed_total{ {{- $series -}} }[30m])) > 0
          for: 35m
          labels: {severity: warning, law: quiet}
          annotations:
            summary: Something keeps undoing the work of {{ $controller }}. Its field manager is {{ "{{ $labels.manager }}" }}.
        - alert: FixpointNeverQuiet
          expr: sum by (namespace, service, controller) (rate(fixpoint_writes_total{ {{- $series -}} ,outcome="made"}[5m])) > 0
          for: 12h
          labels: {severity: info, law: quiet}
          annotations:
            summary: For 12 hours, {{ $controller }} has not gone five minutes without a write.
        - alert: FixpointStatusLarge
          expr: >-
            histogram_quantile(1, sum by (namespace, service, controller, le)
            (rate(fixpoint_status_bytes_bucket{ {{- $series -}} }[1h]))) > 262144
          labels: {severity: warning, law: bounded}
          annotations:
            summary: A status written by {{ $controller }} exceeds 256 KiB.
        - alert: FixpointPruneSpared
          expr: sum by (namespace, service, controller) (increase(fixpoint_prunes_total{ {{- $series -}} ,outcome="spared"}[1h])) > 0
          for: 2h
          labels: {severity: info, law: own-only}
          annotations:
            summary: Objects that {{ $controller }} did not apply keep turning up with its labels. They were left alone.
{{- end }}
{{- end }}
