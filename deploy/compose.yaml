# FIELDMILL_SERVER__TOKEN=$(openssl rand -hex 16) docker compose -f deploy/compose.yaml up --build
name: fieldmill

x-fieldmill: &fieldmill
  image: fieldmill:0.1.0
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  # A call in flight may take 300 seconds.
  stop_grace_period: 330s
  depends_on: [rabbitmq, redis]
  volumes: ["./settings.toml:/etc/fieldmill/settings.toml:ro"]
  environment:
    FIELDMILL_CONFIG: /etc/fieldmill/settings.toml
    FIELDMILL_SERVER__TOKEN: ${FIELDMILL_SERVER__TOKEN:?set it to 16 or more random characters}
    OTEL_EXPORTER_OTLP_ENDPOINT: http://collector:4318
    # Prometheus reads /metrics, and would count a second copy twice.
    OTEL_METRICS_EXPORTER: none
    OPENROUTER_API_KEY:
    OPENAI_API_KEY:
    ANTHROPIC_API_KEY:
    GEMINI_API_KEY:

services:
  worker:
    <<: *fieldmill
    command: [worker]
    deploy: {replicas: 2}
  api:
    <<: *fieldmill
    command: [serve]
    ports: ["127.0.0.1:8080:8080"]
  rabbitmq:
    image: rabbitmq:4.2-management
    # Its data is kept under its host name.
    hostname: rabbitmq
    restart: unless-stopped
    ports: ["127.0.0.1:5672:5672", "127.0.0.1:15672:15672"]
    volumes: ["rabbitmq:/var/lib/rabbitmq"]
  redis:
    image: redis:7
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    restart: unless-stopped
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
  collector:
    image: otel/opentelemetry-collector:0.120.0
    volumes: ["./collector.yaml:/etc/otelcol/config.yaml:ro"]
  prometheus:
    image: prom/prometheus:v3.2.1
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../helm/fieldmill/monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
  grafana:
    image: grafana/grafana:11.6.0
    ports: ["127.0.0.1:3000:3000"]
    environment: {GF_AUTH_ANONYMOUS_ENABLED: "true"}
    volumes:
      - ./grafana:/etc/grafana/provisioning:ro
      - ../helm/fieldmill/monitoring/dashboards:/var/lib/grafana/dashboards:ro

volumes: {rabbitmq: {}, redis: {}, prometheus: {}}
