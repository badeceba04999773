{{- define "graph-instance.settings" -}}
{{- $config := .Values.config }}
{{- $gates := list }}
{{- range $gate, $on := $config.featureGates }}{{ $gates = append $gates (printf "%s=%t" $gate $on) }}{{ end -}}
image: {{ toJson .Values.image }}
pod: {{ toJson .Values.deployment }}
metrics: {{ toJson .Values.metrics }}
fingerprintKey: true
lease: controller.kro.run
flags:
  metrics-bind-address: {{ toString (dig "metricsBindAddress" "" $config) | default (printf ":%d" (int .Values.deployment.containerPort)) | toJson }}
  feature-gates: {{ join "," $gates | toJson }}
  controller-service-account: {{ include "fixpoint.serviceAccountName" . | toJson }}
  watch-namespaces: {{ join "," $config.watchNamespaces | toJson }}
  allow-crd-deletion: {{ toJson $config.allowCRDDeletion }}
  leader-elect: {{ toJson $config.enableLeaderElection }}
  zap-log-level: {{ toJson $config.logLevel }}
  zap-encoder: {{ toJson $config.logEncoder }}
  zap-devel: {{ toJson $config.development }}
  rgd-progress-requeue-delay: {{ toJson $config.resourceGraphDefinitionProgressRequeueDelay }}
  {{- range $group := list "rgd" "instance" }}
  {{- range $key, $value := get $config $group | default dict }}
  {{ $group }}-{{ kebabcase $key }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
  {{- /* Every other key is its flag in camel case. The schema refuses unknown ones. */}}
  {{- range $key, $value := omit $config "metricsBindAddress" "featureGates" "watchNamespaces" "allowCRDDeletion" "enableLeaderElection" "logLevel" "logEncoder" "development" "resourceGraphDefinitionProgressRequeueDelay" "rgd" "instance" }}
  {{ kebabcase $key }}: {{ toJson $value }}
  {{- end }}
{{- end }}
{{- include "fixpoint.controller" (list . (include "graph-instance.settings" .)) }}
