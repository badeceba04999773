{{- if .Values.rbac.create }}
{{- $name := include "fixpoint.fullname" . }}
{{- $labels := include "fixpoint.labels" . }}
{{- $context := dict "fullname" $name "labels" (fromYaml $labels) "serviceAccountName" (include "doresource.serviceAccountName" .) "Release" .Release }}
{{- range uniq .Values.watchNamespaces }}
{{ include "fixpoint.grant" (list $context "tenant" . (include "doresource.tenantRules" $ | fromYamlArray)) }}
{{- end }}
{{- if .Values.rbac.aggregateRoles }}
{{- /* Not aggregated into the built-in roles: whoever can create a DoResource can use the provider's credentials. */}}
{{- $read := list "get" "list" "watch" }}
{{- range $role, $verbs := dict "viewer" $read "editor" (concat $read (list "create" "update" "patch" "delete")) "admin" (list "*") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "%s-doresource-%s-role" $name $role | quote }}
  labels: {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [do.pulumi.com], resources: [doresources], verbs: {{ toJson $verbs }}}
  - {apiGroups: [do.pulumi.com], resources: [doresources/status], verbs: [get]}
  {{- if ne $role "viewer" }}
  - {apiGroups: [do.pulumi.com], resources: [dopreviews], verbs: [get, create, delete]}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
