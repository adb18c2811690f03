{{- if eq .Values.mode "standalone" }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "inferslo.fullname" . }}
  labels:
    {{- include "inferslo.podLabels" . | nindent 4 }}
    {{- include "inferslo.labels" . | nindent 4 }}
spec:
  selector: {{- include "inferslo.podLabels" . | nindent 4 }}
  ports:
    - {name: inferslo, port: {{ .Values.port }}, targetPort: inferslo}
    {{- if .Values.otlpGrpc.enabled }}
    - {name: otlp-grpc, port: {{ .Values.otlpGrpc.port }}, targetPort: inferslo-otlp, appProtocol: grpc}
    {{- end }}
{{- end }}
