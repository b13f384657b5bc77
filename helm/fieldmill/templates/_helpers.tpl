{{- define "fieldmill.name" -}}
{{- ternary .Release.Name (printf "%s-fieldmill" .Release.Name) (contains "fieldmill" .Release.Name) | trunc 50 | trimSuffix "-" -}}
{{- end -}}

{{- define "fieldmill.selector" -}}
app.kubernetes.io/name: fieldmill
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end -}}
