{{- /*
Roles that grant more than they should, since RBAC has no exceptions, and the policies that make those. Instances' kinds
are not known here, so only a wildcard grants them, and that covers definitions and Graphs too.

The verbs define, instances-only and with-account grant nothing. By them a policy tells which role someone holds.
*/}}
{{- if and .Values.rbac.create (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
{{- $name := include "fixpoint.fullname" . }}
{{- $labels := include "fixpoint.labels" . }}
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
  - apiGroups: [kro.run]
    resources: [resourcegraphdefinitions, graphs]
    verbs: [instances-only]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "%s-limited-definitions" $name | quote }}
  labels: {{- $labels | nindent 4 }}
rules:
  - apiGroups: [kro.run]
    resources: [resourcegraphdefinitions]
    verbs: [get, list, watch, create, update, patch, delete, with-account]
  - apiGroups: [internal.kro.run]
    resources: [graphrevisions]
    verbs: [get, list, watch]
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
  variables:
    {{- range $variable, $verb := dict "mayDefine" "define" "isEditor" "instances-only" "isLimited" "with-account" }}
    - name: {{ $variable }}
      expression: authorizer.group('kro.run').resource('resourcegraphdefinitions').check('{{ $verb }}').allowed()
    {{- end }}
    {{- range $variable, $object := dict "newAccount" "object" "oldAccount" "oldObject" }}
    - name: {{ $variable }}
      expression: "{{ $object }} == null ? '' : {{ $object }}.?spec.?serviceAccountName.orValue('')"
    - name: {{ $variable }}IsTheirs
      expression: >-
        variables.{{ $variable }} != '' && authorizer.group('').resource('serviceaccounts')
        .namespace({{ $object }}.spec.?serviceAccountNamespace.orValue('')).name(variables.{{ $variable }})
        .check('impersonate').allowed()
    {{- end }}
  validations:
    - expression: variables.mayDefine || !variables.isEditor || variables.isLimited
      reason: Forbidden
      message: >-
        the roles edit and admin may write instances but not definitions, whose authors act with the controller's
        rights; ask for the ClusterRole {{ $name }}-definitions
    - expression: >-
        variables.newAccount == '' || (oldObject != null && object.spec == oldObject.?spec.orValue(null)) ||
        variables.newAccountIsTheirs
      reason: Forbidden
      message: a definition may name only a ServiceAccount that its author may impersonate
    - expression: >-
        variables.mayDefine || !variables.isLimited ||
        ((object == null || variables.newAccountIsTheirs) && (oldObject == null || variables.oldAccountIsTheirs))
      reason: Forbidden
      message: >-
        the ClusterRole {{ $name }}-limited-definitions covers only definitions whose serviceAccountName
        you may impersonate
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ printf "%s-graphs" $name | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [kro.run]
        apiVersions: ["*"]
        resources: [graphs, graphs/status]
        operations: [CREATE, UPDATE, DELETE]
  validations:
    - expression: >-
        authorizer.group('kro.run').resource('graphs').namespace(request.namespace).check('define').allowed() ||
        !authorizer.group('kro.run').resource('graphs').namespace(request.namespace).check('instances-only').allowed()
      reason: Forbidden
      message: the roles edit and admin may write instances but not Graphs; ask for the ClusterRole {{ $name }}-graphs
{{- range list "definitions" "graphs" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ printf "%s-%s" $name . | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  policyName: {{ printf "%s-%s" $name . | quote }}
  validationActions: [Deny]
{{- end }}
{{- end }}
