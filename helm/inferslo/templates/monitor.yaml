{{- if .Values.monitor.enabled }}
{{- $sidecar := eq .Values.mode "sidecar" }}
apiVersion: monitoring.coreos.com/v1
kind: {{ $sidecar | ternary "PodMonitor" "ServiceMonitor" }}
metadata:
  name: {{ include "inferslo.fullname" . }}
  labels:
    {{- include "inferslo.labels" . | nindent 4 }}
    {{- with .Values.monitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "inferslo.podLabels" . | nindent 6 }}
  {{ $sidecar | ternary "podMetricsEndpoints" "endpoints" }}:
    - port: inferslo
      interval: {{ .Values.monitor.interval }}
      {{- if .Values.access.protectReads }}
      authorization:
        credentials: {name: {{ include "inferslo.accessSecret" . | quote }}, key: {{ include "inferslo.readTokenKey" . }}}
      {{- end }}
      {{- $tls := .Values.access.tls }}
      {{- if $tls.secretName }}
      scheme: https
      tlsConfig:
        serverName: {{ default (printf "%s.%s.svc" (include "inferslo.fullname" .) .Release.Namespace) $tls.serverName | quote }}
        {{- with $tls.caKey }}
        ca: {secret: {name: {{ $tls.secretName | quote }}, key: {{ . | quote }}}}
        {{- end }}
      {{- end }}
{{- end }}
