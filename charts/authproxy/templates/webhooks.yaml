{{- $webhook := .Values.webhook }}
{{- $labels := include "fixpoint.labels" . | fromYaml | toJson }}
{{- $service := include "authproxy.inherited" "webhook-service" }}
{{- $selector := include "authproxy.selector" . | fromYaml -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $service }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ $labels }}
spec:
  selector: {{ .Values.takeOver | ternary (pick $selector "control-plane") $selector | toJson }}
  ports:
    - {port: 443, protocol: TCP, targetPort: webhook-server}

{{- $path := "cloudsql-cloud-google-com-v1-authproxyworkload" }}
{{- range list
  (dict "kind" "Mutating" "name" "mutating-core" "hook" "pods.proxy.cloudsql.google.com" "path" "/mutate-pods" "pods" true)
  (dict "kind" "Mutating" "name" "mutating" "hook" "mauthproxyworkload.kb.io" "path" (printf "/mutate-%s" $path))
  (dict "kind" "Validating" "name" "validating" "hook" "vauthproxyworkload.kb.io" "path" (printf "/validate-%s" $path)) }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ .kind }}WebhookConfiguration
metadata:
  name: {{ include "authproxy.inherited" .name }}-webhook-configuration
  labels: {{ $labels }}
  {{- if $webhook.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/{{ include "authproxy.inherited" "serving-cert" }}
  {{- end }}
webhooks:
  - name: {{ .hook }}
    admissionReviewVersions: [v1]
    sideEffects: None
    {{- /* No caBundle: the controller or cert-manager fills it in, and an upgrade must leave it alone. */}}
    clientConfig:
      service: {namespace: {{ quote $.Release.Namespace }}, name: {{ $service }}, path: {{ .path }}}
    {{- if .pods }}
    failurePolicy: Ignore
    timeoutSeconds: {{ int $webhook.timeoutSeconds }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: "*"}
    {{- if or $webhook.excludedNamespaces $.Values.config.watchNamespaces }}
    namespaceSelector:
      matchExpressions:
        {{- range $operator, $names := dict "NotIn" $webhook.excludedNamespaces "In" $.Values.config.watchNamespaces }}
        {{- if $names }}
        - {key: kubernetes.io/metadata.name, operator: {{ $operator }}, values: {{ toJson $names }}}
        {{- end }}
        {{- end }}
    {{- end }}
    {{- else }}
    failurePolicy: Fail
    timeoutSeconds: 10
    rules:
      - {apiGroups: [cloudsql.cloud.google.com], apiVersions: [v1], resources: [authproxyworkloads], operations: [CREATE, UPDATE], scope: "*"}
    {{- if semverCompare ">=1.28.0-0" $.Capabilities.KubeVersion.Version }}
    {{- /* Lets metadata, and above all the finalizer, be edited while the controller is down. */}}
    matchConditions:
      - name: spec-changes
        expression: oldObject == null || !has(object.spec) || !has(oldObject.spec) || object.spec != oldObject.spec
    {{- end }}
    {{- end }}
{{- end }}
