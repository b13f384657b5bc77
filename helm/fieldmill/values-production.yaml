api:
  replicas: 2
autoscaling:
  kind: keda
monitoring:
  serviceMonitor: true
  rules: true
  dashboards: true
settings: |
  [[models]]
  alias = "cheap"
  requests_per_minute = 6000
  tokens_per_minute = 4000000
