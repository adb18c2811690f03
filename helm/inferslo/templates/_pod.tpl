{{/*
The agent as a native sidecar. In a chart that depends on this one:

  initContainers:
    {{- include "inferslo.sidecar" .Subcharts.inferslo | nindent 8 }}
  volumes:
    {{- include "inferslo.volumes" .Subcharts.inferslo | nindent 8 }}

It has no startup or readiness probe: those would make the server's start and its traffic wait for the agent.
*/}}
{{- define "inferslo.sidecar" -}}
{{- if ne .Values.mode "sidecar" -}}
  {{- fail "the inferslo.sidecar template needs the inferslo chart's mode: sidecar" -}}
{{- end -}}
- restartPolicy: Always
  {{- include "inferslo.container" . | nindent 2 }}
{{- end -}}

{{/* For the server's container: the shared log folder, and the log-to-file script. */}}
{{- define "inferslo.serverMounts" -}}
{{- if .Values.sharedLogs.enabled -}}
- {name: inferslo-logs, mountPath: /var/log/inferslo}
- {name: inferslo-scripts, mountPath: /opt/inferslo-scripts, readOnly: true}
{{- end -}}
{{- end -}}

{{/* For a container that pushes, asks for advice or, with otlpGrpc.enabled, exports its spans to the agent. */}}
{{- define "inferslo.serverEnv" -}}
- {name: INFERSLO_TOKEN, valueFrom: {secretKeyRef: {name: {{ include "inferslo.accessSecret" . | quote }}, key: token}}}
{{- if .Values.otlpGrpc.enabled }}
- {name: OTEL_EXPORTER_OTLP_TRACES_HEADERS, value: "authorization=Bearer%20$(INFERSLO_TOKEN)"}
{{- end }}
{{- end -}}

{{/* For the pod's spec. Only NVIDIA's runtime acts on NVIDIA_VISIBLE_DEVICES, and it is often not the default. */}}
{{- define "inferslo.runtimeClass" -}}
{{- if and .Values.gpu.visible .Values.gpu.runtimeClassName -}}
runtimeClassName: {{ .Values.gpu.runtimeClassName | quote }}
{{- end -}}
{{- end -}}

{{- define "inferslo.container" -}}
{{- $sidecar := eq .Values.mode "sidecar" -}}
name: inferslo
image: {{ printf "%s:%s" .Values.image.repository (default .Chart.AppVersion .Values.image.tag) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
args: [run, --config, /etc/inferslo/config/inferslo.yaml]
ports:
  - {name: inferslo, containerPort: {{ .Values.port }}}
  {{- if and .Values.otlpGrpc.enabled (not $sidecar) }}
  - {name: inferslo-otlp, containerPort: {{ .Values.otlpGrpc.port }}}
  {{- end }}
env:
  - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
  - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
  - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
  {{- if $sidecar }}
  - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
  {{- end }}
  {{- if .Values.gpu.visible }}
  - {name: NVIDIA_VISIBLE_DEVICES, value: all}
  - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
  {{- end }}
  {{- with .Values.env }}{{ toYaml . | nindent 2 }}{{ end }}
{{- with .Values.envFrom }}
envFrom: {{- toYaml . | nindent 2 }}
{{- end }}
livenessProbe:
  httpGet: {path: /healthz, port: {{ .Values.port }}, scheme: {{ include "inferslo.scheme" . | upper }}}
  initialDelaySeconds: 30
  periodSeconds: 20
  timeoutSeconds: 5
  failureThreshold: 6
{{- if not $sidecar }}
readinessProbe:
  httpGet: {path: /readyz, port: {{ .Values.port }}, scheme: {{ include "inferslo.scheme" . | upper }}}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}
resources: {{- toYaml .Values.resources | nindent 2 }}
{{- /* The node's logs can be read by root's group only. */}}
{{- $group := .Values.nodeLogs.enabled | ternary (dict "runAsGroup" 0) dict }}
securityContext: {{- mergeOverwrite (deepCopy .Values.securityContext) $group | toYaml | nindent 2 }}
volumeMounts:
  - {name: inferslo-config, mountPath: /etc/inferslo/config, readOnly: true}
  - {name: inferslo-access, mountPath: /etc/inferslo/access, readOnly: true}
  {{- if .Values.access.tls.secretName }}
  - {name: inferslo-tls, mountPath: /etc/inferslo/tls, readOnly: true}
  {{- end }}
  - {name: inferslo-tmp, mountPath: /tmp}
  {{- if and $sidecar .Values.state.volumeName }}
  - {name: {{ .Values.state.volumeName | quote }}, mountPath: /var/lib/inferslo, subPath: inferslo}
  {{- else }}
  - {name: inferslo-state, mountPath: /var/lib/inferslo}
  {{- end }}
  {{- if and $sidecar .Values.sharedLogs.enabled }}
  - {name: inferslo-logs, mountPath: /var/log/inferslo, readOnly: true}
  {{- end }}
  {{- if .Values.nodeLogs.enabled }}
  - name: inferslo-node-logs
    mountPath: /var/log/pod
    subPathExpr: $(POD_NAMESPACE)_$(POD_NAME)_$(POD_UID)
    readOnly: true
  {{- end }}
  {{- range $index, $name := .Values.secrets }}
  - {name: inferslo-secret-{{ $index }}, mountPath: {{ printf "/etc/inferslo/secrets/%s" $name | quote }}, readOnly: true}
  {{- end }}
  {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end -}}

{{- define "inferslo.volumes" -}}
{{- $sidecar := eq .Values.mode "sidecar" -}}
{{- $name := include "inferslo.fullname" . -}}
- {name: inferslo-config, configMap: {name: {{ $name }}}}
- {name: inferslo-access, secret: {secretName: {{ include "inferslo.accessSecret" . | quote }}}}
{{- with .Values.access.tls.secretName }}
- {name: inferslo-tls, secret: {secretName: {{ . | quote }}}}
{{- end }}
- {name: inferslo-tmp, emptyDir: {}}
{{- if and (not $sidecar) .Values.state.persistent }}
- {name: inferslo-state, persistentVolumeClaim: {claimName: {{ default $name .Values.state.existingClaim | quote }}}}
{{- else if not (and $sidecar .Values.state.volumeName) }}
- {name: inferslo-state, emptyDir: {}}
{{- end }}
{{- if and $sidecar .Values.sharedLogs.enabled }}
- {name: inferslo-logs, emptyDir: {sizeLimit: {{ .Values.sharedLogs.sizeLimit }}}}
- {name: inferslo-scripts, configMap: {name: {{ $name }}-scripts, defaultMode: 0755}}
{{- end }}
{{- if .Values.nodeLogs.enabled }}
- {name: inferslo-node-logs, hostPath: {path: /var/log/pods, type: Directory}}
{{- end }}
{{- range $index, $secret := .Values.secrets }}
- {name: inferslo-secret-{{ $index }}, secret: {secretName: {{ $secret | quote }}}}
{{- end }}
{{- with .Values.extraVolumes }}{{ toYaml . | nindent 0 }}{{ end }}
{{- end -}}
