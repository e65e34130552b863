{{- define "opwell.labels" -}}
app.kubernetes.io/name: opwell
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}
