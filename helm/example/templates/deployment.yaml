{{- $inferslo := .Subcharts.inferslo }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}
        {{- include "inferslo.podLabels" $inferslo | nindent 8 }}
      annotations:
        {{- include "inferslo.podAnnotations" $inferslo | nindent 8 }}
    spec:
      {{- include "inferslo.runtimeClass" $inferslo | nindent 6 }}
      initContainers:
        {{- include "inferslo.sidecar" $inferslo | nindent 8 }}
      containers:
        - name: server
          image: {{ .Values.image }}
          command: [/opt/inferslo-scripts/log-to-file, ollama, serve]
          env:
            - {name: HOME, value: /data}
            {{- include "inferslo.serverEnv" $inferslo | nindent 12 }}
          ports:
            - {name: http, containerPort: 11434}
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: data, mountPath: /data}
            {{- include "inferslo.serverMounts" $inferslo | nindent 12 }}
      volumes:
        - {name: data, emptyDir: {}}
        {{- include "inferslo.volumes" $inferslo | nindent 8 }}
