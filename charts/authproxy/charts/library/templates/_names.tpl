{{/* Copied from charts/library by `cargo xtask generate`. */}}
{{/* Names and labels. Each takes the chart's root context. */}}

{{- define "fixpoint.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" | trimSuffix "." }}
{{- end }}

{{- define "fixpoint.fullname" -}}
{{- $name := include "fixpoint.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $joined | trunc 63 | trimSuffix "-" | trimSuffix "." }}
{{- end }}

{{/* A name with a suffix, within 63 characters. Takes (list NAME SUFFIX). */}}
{{- define "fixpoint.suffixed" -}}
{{ first . | trunc (sub 62 (len (last .)) | int) | trimSuffix "-" | trimSuffix "." }}-{{ last . }}
{{- end }}

{{/* An image's reference. Takes (list CONTEXT IMAGE). toJson, because Helm would print the tag 20261225 as a float. */}}
{{- define "fixpoint.image" -}}
{{- $image := last . }}
{{- $tag := $image.tag | default (first .).Chart.AppVersion }}
{{- /* A release lists its digests in Chart.yaml. As values, they would outlive `upgrade --reuse-values`. */}}
{{- $released := index ((first .).Chart.Annotations | default dict) (printf "digest.fixpoint.dev/%s" $image.repository) }}
{{- $digest := $image.digest | default (empty $image.tag | ternary $released "") }}
{{- if $digest }}{{ $image.repository }}@{{ $digest }}
{{- else }}{{ $image.repository }}:{{ kindIs "string" $tag | ternary $tag (toJson $tag) }}
{{- end }}
{{- end }}

{{- define "fixpoint.serviceAccountName" -}}
{{ .Values.serviceAccount.name | default (.Values.serviceAccount.create | ternary (include "fixpoint.fullname" .) "default") }}
{{- end }}

{{- define "fixpoint.selectorLabels" -}}
app.kubernetes.io/name: {{ include "fixpoint.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "fixpoint.labels" -}}
{{- $labels := include "fixpoint.selectorLabels" . | fromYaml }}
{{- $include := .Values.metadata | default dict }}
{{- if dig "includeHelmChart" true $include }}
{{- $_ := set $labels "helm.sh/chart" (printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_") }}
{{- end }}
{{- if dig "includeManagedBy" true $include }}
{{- $_ := set $labels "app.kubernetes.io/managed-by" .Release.Service }}
{{- end }}
{{- $fixed := dict "app.kubernetes.io/version" .Chart.AppVersion "app.kubernetes.io/component" "controller" "app.kubernetes.io/part-of" "fixpoint" }}
{{- merge $labels (.Values.additionalLabels | default dict) $fixed | toYaml }}
{{- end }}

{{/* The metadata of a namespaced object. Takes (list CONTEXT NAME), then optionally labels and annotations. */}}
{{- define "fixpoint.metadata" -}}
{{- $all := concat . (list dict dict) }}
{{- $context := first . -}}
metadata:
  name: {{ index . 1 | quote }}
  namespace: {{ $context.Release.Namespace | quote }}
  labels: {{ merge (dict) $context.selector (index $all 2 | default dict) $context.labels | toJson }}
  {{- with index $all 3 }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}
