{{- $name := include "fieldmill.name" . }}
{{- with .Values.monitoring }}
{{- if .serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{ toJson .labels }}
spec:
  selector:
    matchLabels: {{- include "fieldmill.selector" $ | nindent 6 }}
  endpoints:
    - {port: http, path: /metrics, interval: 15s}
{{- end }}
{{- if .rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{ toJson .labels }}
spec: {{- $.Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .dashboards }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboards
  labels: {{ merge (dict "grafana_dashboard" "1") .labels | toJson }}
data: {{- ($.Files.Glob "monitoring/dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
{{- end }}
