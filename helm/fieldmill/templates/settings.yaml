apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "fieldmill.name" . }}
  labels: {{- include "fieldmill.selector" . | nindent 4 }}
data:
  settings.toml: {{ .Values.settings | toJson }}
