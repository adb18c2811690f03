{{- if not .Values.access.existingSecret }}
{{- $name := include "inferslo.accessSecret" . }}
{{- $kept := dig "data" dict (lookup "v1" "Secret" .Release.Namespace $name) }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "inferslo.labels" . | nindent 4 }}
data:
  {{- range $key := list "token" "read-token" }}
  {{ $key }}: {{ get $kept $key | default (randAlphaNum 48 | b64enc) | quote }}
  {{- end }}
{{- end }}
