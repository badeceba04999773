{{- if .Values.rbac.create }}
{{- $name := include "fixpoint.fullname" . }}
{{- $labels := include "fixpoint.labels" . }}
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
{{- /*
Instances' kinds are not known here, so only a wildcard grants them. It covers definitions too, whose authors act with
the controller's rights, and RBAC has no exceptions. So a policy makes one, and the role comes only with that policy.
*/}}
{{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "%s-edit" $name | quote }}
  labels: {{- $labels | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [kro.run]
    resources: ["*"]
    verbs: [create, update, patch, delete, deletecollection]
  # It grants nothing. By it the policy tells this role's holders from those who were given definitions on purpose.
  - apiGroups: [kro.run]
    resources: [resourcegraphdefinitions]
    verbs: [instances-only]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ printf "%s-definitions" $name | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [kro.run]
        apiVersions: ["*"]
        resources: [resourcegraphdefinitions, resourcegraphdefinitions/status]
        operations: [CREATE, UPDATE, DELETE]
  validations:
    - expression: >-
        authorizer.group('kro.run').resource('resourcegraphdefinitions').check('define').allowed() ||
        !authorizer.group('kro.run').resource('resourcegraphdefinitions').check('instances-only').allowed()
      reason: Forbidden
      message: >-
        the roles edit and admin may write instances but not definitions, whose authors act with the controller's
        rights; ask for the ClusterRole {{ $name }}-definitions
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ printf "%s-definitions" $name | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  policyName: {{ printf "%s-definitions" $name | quote }}
  validationActions: [Deny]
{{- end }}
{{- end }}
