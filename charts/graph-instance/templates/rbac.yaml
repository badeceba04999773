{{- if .Values.rbac.create }}
{{- /* The names are kro's, so that upgrading its release changes these objects in place. */}}
{{- $name := include "fixpoint.fullname" . }}
{{- $labels := include "fixpoint.labels" . }}
{{- $unrestricted := eq .Values.rbac.mode "unrestricted" }}
{{- $role := printf "%s%s" $name ($unrestricted | ternary "-cluster-role" ":controller") }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ printf "%s%s" $role ($unrestricted | ternary "-binding" "") | quote }}
  labels: {{- $labels | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ quote $role }}
subjects:
  - kind: ServiceAccount
    name: {{ include "fixpoint.serviceAccountName" . | quote }}
    namespace: {{ quote .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $role }}
  labels: {{- $labels | nindent 4 }}
{{- if $unrestricted }}
rules:
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: ["*"]
{{- else }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        rbac.kro.run/aggregate-to-controller: "true"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "%s:static" $role | quote }}
  labels: {{- $labels | nindent 4 }}
    rbac.kro.run/aggregate-to-controller: "true"
rules:
  {{- range $group, $resource := dict "kro.run" "resourcegraphdefinitions" "internal.kro.run" "graphrevisions" }}
  - apiGroups: [{{ $group }}]
    resources: [{{ $resource }}]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [{{ $group }}]
    resources: [{{ $resource }}/status]
    verbs: [get, patch]
  - apiGroups: [{{ $group }}]
    resources: [{{ $resource }}/finalizers]
    verbs: [update]
  {{- end }}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions/status]
    verbs: [patch]
  {{- $gates := .Values.config.featureGates | default dict }}
  {{- $graphs := dig "GraphKind" (dig "AllAlpha" false $gates) $gates }}
  {{- if $graphs }}
  - apiGroups: [kro.run]
    resources: [graphs, graphs/status]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  {{- end }}
  {{- if or $graphs .Values.rbac.impersonate }}
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [get, list, watch, impersonate]
  {{- end }}
  # kro grants these, so definitions that hold ConfigMaps work there with no role of their own.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create, patch]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "%s-view" $name | quote }}
  labels: {{- $labels | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [kro.run]
    resources: ["*"]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "%s-definitions" $name | quote }}
  labels: {{- $labels | nindent 4 }}
rules:
  - apiGroups: [kro.run]
    resources: [resourcegraphdefinitions]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection, define]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "%s-graphs" $name | quote }}
  labels: {{- $labels | nindent 4 }}
rules:
  - apiGroups: [kro.run]
    resources: [graphs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection, define]
{{- end }}
