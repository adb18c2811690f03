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
