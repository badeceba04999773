{{/* Copied from charts/library by `cargo xtask generate`. */}}
{{/* A Deployment and a disruption budget for each shard, or one of each without shards. */}}
{{- define "fixpoint.workloads" -}}
{{- $shards := .Values.shards | default list }}
{{- if and (not (get .settings.flags "leader-elect")) (or $shards (gt (int .settings.pod.replicaCount) 1)) }}
{{- fail "more than one replica or shard needs leader election: without it, all of them would act at once" }}
{{- end }}
{{- $seen := dict }}
{{- range $shard := $shards | default (list dict) }}
{{- $workload := dict "name" (include "fixpoint.deploymentName" (list $ $shard)) "shard" $shard "selector" $.selector "flags" $.settings.flags }}
{{- if $shard.name }}
{{- if hasKey $seen $shard.name }}{{ fail (printf "two shards are named %s" $shard.name) }}{{ end }}
{{- $_ := set $seen $shard.name true }}
{{- $own := dict "watch-namespaces" (join "," $shard.namespaces) "watch-label-selector" $shard.labelSelector }}
{{- $_ = set $workload "selector" (merge (dict "fixpoint.dev/shard" $shard.name) $.selector) }}
{{- $_ = set $workload "flags" (merge $own $.settings.flags) }}
{{- end }}
{{ include "fixpoint.deployment" (list $ $workload) }}
{{- if ($.Values.podDisruptionBudget).enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "fixpoint.metadata" (list $ $workload.name $workload.selector) }}
spec:
  maxUnavailable: {{ toJson $.Values.podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ toJson $workload.selector }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes (list CONTEXT SHARD). Without shards, SHARD is empty. */}}
{{- define "fixpoint.deploymentName" -}}
{{- $base := (first .).settings.deploymentName | default (first .).fullname }}
{{- with (last .).name }}{{ include "fixpoint.suffixed" (list $base .) }}{{ else }}{{ $base }}{{ end }}
{{- end }}

{{/* Takes (list CONTEXT SHARD). */}}
{{- define "fixpoint.shardName" -}}
{{ (first .).Release.Namespace }}/{{ include "fixpoint.deploymentName" . }}
{{- end }}

{{/* Takes (list CONTEXT WORKLOAD). */}}
{{- define "fixpoint.deployment" -}}
{{- $context := first . }}
{{- $workload := last . }}
{{- $settings := $context.settings }}
{{- $pod := $settings.pod }}
{{- $image := $settings.image -}}
---
apiVersion: apps/v1
kind: Deployment
{{ include "fixpoint.metadata" (list $context $workload.name $workload.selector $pod.annotations) }}
spec:
  replicas: {{ int $pod.replicaCount }}
  selector:
    matchLabels: {{ toJson $workload.selector }}
  strategy:
    {{- if not (get $workload.flags "leader-elect") }}
    type: Recreate
    {{- else }}
    type: RollingUpdate
    {{- /* On the host's network, a second pod could not have the ports. */}}
    rollingUpdate:
      maxSurge: {{ if $pod.hostNetwork }}0{{ else }}1{{ end }}
      maxUnavailable: {{ if $pod.hostNetwork }}1{{ else }}0{{ end }}
    {{- end }}
  template:
    metadata:
      labels: {{ merge (dict) $workload.selector ($pod.podLabels | default dict) $context.labels | toJson }}
      {{- with $pod.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ quote $context.serviceAccountName }}
      {{- /* Every flag has an environment form, which a Service's variables could collide with. */}}
      enableServiceLinks: false
      {{- range $field := list "terminationGracePeriodSeconds" "priorityClassName" "hostNetwork" "dnsPolicy" "nodeSelector" "affinity" "tolerations" "initContainers" }}
      {{- with get $pod $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with $context.Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- $spread := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" "labelSelector" (dict "matchLabels" $workload.selector) }}
      topologySpreadConstraints: {{ $pod.topologySpreadConstraints | default (list $spread) | toJson }}
      securityContext: {{ $pod.podSecurityContext | default dict | toJson }}
      {{- with concat ($settings.volumes | default list) ($pod.extraVolumes | default list) }}
      volumes: {{ toJson . }}
      {{- end }}
      containers:
        - name: {{ $settings.containerName | default "controller" }}
          image: {{ include "fixpoint.image" (list $context $image) | quote }}
          imagePullPolicy: {{ $image.pullPolicy }}
          args:
            {{- range $flag, $value := $workload.flags }}
            {{- if not (or (kindIs "invalid" $value) (eq (toString $value) "")) }}
            {{- /* toJson, because Helm would print a million as 1e+06. */}}
            - {{ printf "--%s=%s" $flag (kindIs "string" $value | ternary $value (toJson $value)) | quote }}
            {{- end }}
            {{- end }}
            {{- range $pod.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            {{- /* Old and new pods then share a Lease, even if an upgrade changes what they watch. */}}
            - name: SHARD_NAME
              value: {{ include "fixpoint.shardName" (list $context $workload.shard) | quote }}
            {{- range concat ($settings.env | default list) ($pod.extraEnv | default list) }}
            - {{ toJson . }}
            {{- end }}
          {{- $ports := $settings.ports | default list }}
          {{- with $context.metricsPort }}{{ $ports = append $ports (dict "name" "metrics" "containerPort" (int .)) }}{{ end }}
          {{- with $context.probePort }}{{ $ports = append $ports (dict "name" "probes" "containerPort" (int .)) }}{{ end }}
          ports: {{ toJson $ports }}
          {{- if $context.probePort }}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 3
            timeoutSeconds: 3
          {{- end }}
          resources: {{ $pod.resources | default dict | toJson }}
          securityContext: {{ $pod.securityContext | default dict | toJson }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with concat ($settings.volumeMounts | default list) ($pod.extraVolumeMounts | default list) }}
          volumeMounts: {{ toJson . }}
          {{- end }}
        {{- range $pod.extraSidecars }}
        - {{ toJson . }}
        {{- end }}
{{- end }}

{{/* Admits scrapers to the metrics port, and anyone to the controller's own ports. Kubelet probes always pass. */}}
{{- define "fixpoint.networkPolicy" -}}
{{- $policy := .Values.networkPolicy | default dict }}
{{- if $policy.enabled }}
{{- $ingress := list }}
{{- if and .metricsPort $policy.metricsFrom }}
{{- $ingress = append $ingress (dict "from" $policy.metricsFrom "ports" (list (dict "port" (int .metricsPort)))) }}
{{- end }}
{{- range .settings.ports }}
{{- $ingress = append $ingress (dict "ports" (list (dict "port" .containerPort))) }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "fixpoint.metadata" (list . .fullname) }}
spec:
  podSelector:
    matchLabels: {{ toJson .selector }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  {{- with $ingress }}
  ingress: {{ toJson . }}
  {{- end }}
  {{- with $policy.egress }}
  egress: {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}
