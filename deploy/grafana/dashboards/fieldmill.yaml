apiVersion: 1
providers:
  - {name: Fieldmill, type: file, options: {path: /var/lib/grafana/dashboards}}
