{{- if and .Values.rbac.create .Values.rbac.createClusterAggregationRoles }}
{{- range $role, $verbs := dict "view" (list "get" "list" "watch") "edit" (list "create" "update" "patch" "delete" "deletecollection") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "%s-%s" (include "fixpoint.fullname" $) $role | quote }}
  labels: {{- include "fixpoint.labels" $ | nindent 4 }}
    {{- range list $role "edit" "admin" | uniq }}
    rbac.authorization.k8s.io/aggregate-to-{{ . }}: "true"
    {{- end }}
rules:
  - apiGroups: [pulumi.com]
    resources: [stacks, programs]
    verbs: {{ toJson $verbs }}
  - apiGroups: [auto.pulumi.com]
    resources: [workspaces, updates]
    verbs: {{ toJson $verbs }}
{{- end }}
{{- end }}
