{{/* Copied from charts/library by `cargo xtask generate`. */}}
{{/* The rules for the controller's Lease, and for that of each Deployment, which it takes once it watches only a part. */}}
{{- define "fixpoint.leaseRules" -}}
{{- $lease := include "fixpoint.override" (list .settings.pod "leader-election-id") | default .settings.lease }}
{{- $ownShard := include "fixpoint.override" (list .settings.pod "shard-name") }}
{{- $names := list $lease }}
{{- range $shard := .Values.shards | default (list dict) }}
{{- $name := $ownShard | default (include "fixpoint.shardName" (list $ $shard)) }}
{{- /* As operator-shell's Shard::id, which may never change. */}}
{{- $names = append $names (printf "%s-%s" $lease (printf "v1 named\n%s" $name | sha256sum | trunc 10)) }}
{{- end -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, update]
  {{- /* A name that the kubelet fills in is not known here. */}}
  {{- if not (contains "$(" (print $lease $ownShard)) }}
  resourceNames: {{ uniq $names | toJson }}
  {{- end }}
{{- /* RBAC cannot confine a create to a name. */}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
{{- end }}

{{/* The value that extraArgs or else extraEnv gives a flag, if any. Takes (list POD FLAG). */}}
{{- define "fixpoint.override" -}}
{{- $flag := last . }}
{{- $value := "" }}
{{- range (first .).extraEnv }}
{{- if eq .name (replace "-" "_" $flag | upper) }}
{{- $value = empty .valueFrom | ternary (.value | default "") (printf "$(%s)" .name) }}
{{- end }}
{{- end }}
{{- $previous := "" }}
{{- range (first .).extraArgs }}
{{- $word := regexReplaceAll "^--?" (toString .) "--" }}
{{- if eq $previous (printf "--%s" $flag) }}{{ $value = toString . }}{{ end }}
{{- if hasPrefix (printf "--%s=" $flag) $word }}{{ $value = (splitn "=" 2 $word)._1 }}{{ end }}
{{- $previous = $word }}
{{- end }}
{{- $value }}
{{- end }}
