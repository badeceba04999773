{{/* Copied from charts/library by `cargo xtask generate`. */}}
{{/*
Everything that a controller's chart has in common with the others. README.md lists the settings.
Takes (list $ SETTINGS_AS_YAML).
*/}}
{{- define "fixpoint.controller" -}}
{{- $root := index . 0 }}
{{- $settings := index . 1 | fromYaml }}
{{- with $settings.Error }}{{ fail (printf "the chart's settings are not valid YAML: %s" .) }}{{ end }}
{{- $context := dict "Values" $root.Values "Release" $root.Release "Chart" $root.Chart "Files" $root.Files }}
{{- $_ := set $context "settings" $settings }}
{{- $_ = set $context "fullname" (include "fixpoint.fullname" $root) }}
{{- $_ = set $context "serviceAccountName" ($settings.serviceAccountName | default (include "fixpoint.serviceAccountName" $root)) }}
{{- $_ = set $context "labels" (merge (dict) ($settings.selectorLabels | default dict) (include "fixpoint.labels" $root | fromYaml)) }}
{{- $_ = set $context "selector" ($settings.selectorLabels | default (include "fixpoint.selectorLabels" $root | fromYaml)) }}
{{- $_ = set $context "metricsPort" (include "fixpoint.port" (get $settings.flags "metrics-bind-address")) }}
{{- $_ = set $context "probePort" (include "fixpoint.port" (get $settings.flags "health-probe-bind-address")) }}
{{- range list "crds" "access" "workloads" "networkPolicy" "scraping" "alerts" "dashboard" }}
{{ include (printf "fixpoint.%s" .) $context }}
{{- end }}
{{- end }}

{{/* The port of a bind address, or nothing if it is off. */}}
{{- define "fixpoint.port" -}}
{{ regexFind ":[0-9]+$" (toString .) | trimPrefix ":" }}
{{- end }}

{{/* Not empty on OpenShift, which gives each namespace its own user and group ids and refuses any other. */}}
{{- define "fixpoint.isOpenShift" -}}
{{ if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}true{{ end }}
{{- end }}

{{/*
CRDs are templates, because Helm never upgrades its crds folder. Deleting one would delete every object of its kind.
Argo CD prunes whatever Helm's policy says, and reads its own from the live object, so they outlast `crds.install`.
*/}}
{{- define "fixpoint.crds" -}}
{{- if (.Values.crds).install }}
{{- $kept := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" "argocd.argoproj.io/compare-options" "IgnoreExtraneous" }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $_ := merge $crd.metadata (dict "labels" $.labels "annotations" $kept) }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
{{- end }}
