{{/* Copied from charts/library by `cargo xtask generate`. */}}
{{/* The service account, and the rights that the operator shell itself needs. */}}
{{- define "fixpoint.access" -}}
{{- if .Values.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "fixpoint.metadata" (list . .serviceAccountName dict .Values.serviceAccount.annotations) }}
automountServiceAccountToken: {{ dig "automount" true .Values.serviceAccount }}
{{- end }}

{{- if dig "create" true (.Values.rbac | default dict) }}
{{- if get .settings.flags "leader-elect" }}
{{- $namespace := get .settings.flags "leader-election-namespace" | default .Release.Namespace }}
{{ include "fixpoint.grant" (list . "leader-election" $namespace (include "fixpoint.leaseRules" . | fromYamlArray)) }}
{{- end }}

{{- if .settings.fingerprintKey }}
{{- /* The Secret is created by server-side apply, which unlike a POST can be confined to one name. */}}
{{- $names := list (printf "%s-fingerprint-key" .Chart.Name) }}
{{- $rule := dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" $names "verbs" (list "get" "create" "patch") }}
{{ include "fixpoint.grant" (list . "fingerprint-key" .Release.Namespace (list $rule)) }}
{{- end }}

{{- if and .metricsPort (get .settings.flags "metrics-secure") }}
{{- $tokens := dict "apiGroups" (list "authentication.k8s.io") "resources" (list "tokenreviews") "verbs" (list "create") }}
{{- $access := dict "apiGroups" (list "authorization.k8s.io") "resources" (list "subjectaccessreviews") "verbs" (list "create") }}
{{ include "fixpoint.grant" (list . "metrics-auth" "" (list $tokens $access)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "%s-metrics-reader" .fullname | quote }}
  labels: {{ toJson .labels }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
{{- end }}

{{- with .settings.clusterRules }}
{{ include "fixpoint.grant" (list $ "controller" "" .) }}
{{- end }}
{{- with .settings.namespaceRules }}
{{ include "fixpoint.grant" (list $ "controller" $.Release.Namespace .) }}
{{- end }}
{{- end }}
{{- end }}

{{/* A role bound to the controller. Takes (list CONTEXT SUFFIX NAMESPACE RULES); no namespace means the cluster. */}}
{{- define "fixpoint.grant" -}}
{{- $context := index . 0 }}
{{- $namespace := index . 2 }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" (printf "%s-%s" $context.fullname (index . 1)) "labels" $context.labels }}
{{- with $namespace }}{{ $_ := set $metadata "namespace" . }}{{ end -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- index . 3 | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ quote $metadata.name }}
subjects:
  - kind: ServiceAccount
    name: {{ quote $context.serviceAccountName }}
    namespace: {{ quote $context.Release.Namespace }}
{{- end }}
