image:
  # Build it with deploy/Dockerfile.
  repository: fieldmill
  # The chart's appVersion if empty.
  tag: ""
  pullSecrets: []

# Its keys become variables: FIELDMILL_BROKER__URL, FIELDMILL_REDIS__URL, FIELDMILL_SERVER__TOKEN and provider keys.
existingSecret: fieldmill

# The settings file, in TOML. The chart itself sets both `listen` addresses, `worker.concurrency` and `data.dir`.
settings: ""

# Further variables, such as OTEL_EXPORTER_OTLP_ENDPOINT.
env: {}

# For access to S3 by workload identity. The namespace's default if empty.
serviceAccountName: ""

# A call in flight may take a provider's `timeout_seconds`, which is 300 unless set.
terminationGracePeriodSeconds: 330

worker:
  # Only when autoscaling.kind is none.
  replicas: 2
  concurrency: 256
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []

api:
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []

autoscaling:
  # keda follows the work that can be done, from zero. hpa follows CPU use, from one.
  kind: none
  minReplicas: 0
  maxReplicas: 20
  targetCpuPercent: 70

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor: false
  rules: false
  # A ConfigMap for Grafana's sidecar.
  dashboards: false
  labels: {}
