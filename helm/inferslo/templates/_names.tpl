{{- define "inferslo.name" -}}
{{- default "inferslo" .Values.nameOverride | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{/* Short enough for the suffixes that the chart adds. */}}
{{- define "inferslo.fullname" -}}
{{- $name := include "inferslo.name" . -}}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) -}}
{{- default $joined .Values.fullnameOverride | trunc 55 | trimSuffix "-" -}}
{{- end -}}

{{- define "inferslo.accessSecret" -}}
{{- default (printf "%s-access" (include "inferslo.fullname" .)) .Values.access.existingSecret -}}
{{- end -}}

{{/* The key of that Secret with which to read. Argo CD and `helm template` cannot look into a Secret. */}}
{{- define "inferslo.readTokenKey" -}}
{{- $key := .Values.monitor.tokenKey -}}
{{- if and (not $key) .Values.access.existingSecret -}}
  {{- $held := dig "data" dict (lookup "v1" "Secret" .Release.Namespace .Values.access.existingSecret) -}}
  {{- $key = hasKey $held "read-token" | ternary "read-token" "token" -}}
{{- end -}}
{{- default "read-token" $key -}}
{{- end -}}

{{- define "inferslo.scheme" -}}
{{- empty .Values.access.tls.secretName | ternary "http" "https" -}}
{{- end -}}

{{- define "inferslo.service" -}}
{{- default .Release.Name .Values.config.service -}}
{{- end -}}

{{/* Selects the pods that hold an agent. A label of our own, since a sidecar's pod is someone else's. */}}
{{- define "inferslo.podLabels" -}}
inferslo-agent: {{ include "inferslo.fullname" . | quote }}
{{- end -}}

{{- define "inferslo.labels" -}}
app.kubernetes.io/name: {{ include "inferslo.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}
