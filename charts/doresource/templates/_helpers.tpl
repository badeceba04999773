{{/* The names are doplane's, so that upgrading its release changes these objects in place. */}}
{{- define "doresource.manager" -}}
{{ printf "%s-controller-manager" (include "fixpoint.fullname" .) | trunc 63 | trimSuffix "-" | trimSuffix "." }}
{{- end }}

{{- define "doresource.serviceAccountName" -}}
{{ .Values.serviceAccount.name | default (.Values.serviceAccount.create | ternary (include "doresource.manager" .) "default") }}
{{- end }}

{{- define "doresource.claim" -}}
{{ .Values.pluginCache.existingClaim | default (printf "%s-plugin-cache" (include "fixpoint.fullname" .) | trunc 63 | trimSuffix "-" | trimSuffix ".") }}
{{- end }}

{{/* Takes (list $ IMAGE_VALUES). */}}
{{- define "doresource.image" -}}
{{- (last .).fullName | default (include "fixpoint.image" .) }}
{{- end }}

{{- define "doresource.typedGroups" -}}
{{ prepend .Values.compositeApiGroups "typed.do.pulumi.com" | uniq | toJson }}
{{- end }}

{{/* What the controller needs wherever runners run. */}}
{{- define "doresource.runnerRules" }}
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, delete]}
- {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, delete]}
- {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get]}
# For the results of the Jobs that doplane left.
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
{{- end }}

{{/* What it needs in each namespace that it watches. */}}
{{- define "doresource.tenantRules" }}
- apiGroups: [do.pulumi.com]
  resources: [doresources, docomposites]
  verbs: [get, list, watch, create, update, patch, delete]
- {apiGroups: [do.pulumi.com], resources: [doproviderconfigs], verbs: [get, list, watch, patch]}
- {apiGroups: [do.pulumi.com], resources: [dopreviews], verbs: [get, list, watch, delete]}
- {apiGroups: [do.pulumi.com], resources: [dousages], verbs: [get, list, watch]}
- {apiGroups: [do.pulumi.com], resources: [doresources/status, docomposites/status, doproviderconfigs/status, dopreviews/status], verbs: [patch]}
- {apiGroups: [do.pulumi.com], resources: [doresources/finalizers, docomposites/finalizers], verbs: [update]}
- {apiGroups: {{ include "doresource.typedGroups" . }}, resources: ["*"], verbs: [get, list, watch, patch]}
- {apiGroups: {{ include "doresource.typedGroups" . }}, resources: ["*/status"], verbs: [patch]}
- {apiGroups: {{ include "doresource.typedGroups" . }}, resources: ["*/finalizers"], verbs: [update]}
- {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, update]}
{{- if eq .Values.runner.namespaceMode "resource" }}
{{- include "doresource.runnerRules" . }}
{{- end }}
{{- end }}
