{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "inferslo.fullname" $ }}-{{ base $path | trimSuffix ".json" | trimPrefix "inferslo-" }}
  labels:
    {{- include "inferslo.labels" $ | nindent 4 }}
    {{- with $.Values.dashboards.labels }}{{ toYaml . | nindent 4 }}{{ end }}
  {{- with $.Values.dashboards.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  inferslo-{{ base $path | trimPrefix "inferslo-" }}: | {{- $.Files.Get $path | nindent 4 }}
{{- end }}
{{- end }}
