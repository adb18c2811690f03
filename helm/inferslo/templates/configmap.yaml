apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "inferslo.fullname" . }}
  labels: {{- include "inferslo.labels" . | nindent 4 }}
data:
  inferslo.yaml: | {{- include "inferslo.config" . | nindent 4 }}
{{- if and (eq .Values.mode "sidecar") .Values.sharedLogs.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "inferslo.fullname" . }}-scripts
  labels: {{- include "inferslo.labels" . | nindent 4 }}
data:
  log-to-file: | {{- .Files.Get "files/log-to-file" | nindent 4 }}
{{- end }}
