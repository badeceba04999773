{{- with .Values.pluginCache }}
{{- if and .enabled .create (not .existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "doresource.claim" $ | quote }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "fixpoint.labels" $ | nindent 4 }}
spec:
  accessModes: {{ toJson .accessModes }}
  {{- with .storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ quote .size }}
{{- end }}
{{- end }}
