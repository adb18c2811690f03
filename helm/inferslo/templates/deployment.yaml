{{- if eq .Values.mode "standalone" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "inferslo.fullname" . }}
  labels: {{- include "inferslo.labels" . | nindent 4 }}
spec:
  # A ledger has one writer, so the old pod must go before the new one starts.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "inferslo.podLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "inferslo.podLabels" . | nindent 8 }}
        {{- include "inferslo.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        {{- include "inferslo.podAnnotations" . | nindent 8 }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- include "inferslo.runtimeClass" . | nindent 6 }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{ $key }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - {{ include "inferslo.container" . | indent 10 | trim }}
      volumes: {{- include "inferslo.volumes" . | nindent 8 }}
{{- end }}
