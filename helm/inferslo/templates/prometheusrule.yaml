{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "inferslo.fullname" . }}
  labels:
    {{- include "inferslo.labels" . | nindent 4 }}
    {{- with .Values.prometheusRule.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  groups: {{- include "inferslo.ruleGroups" . | nindent 4 }}
{{- end }}
