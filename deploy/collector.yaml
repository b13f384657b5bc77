receivers:
  otlp:
    protocols:
      http: {endpoint: "0.0.0.0:4318"}
exporters:
  # Put your tracing system here.
  debug: {}
service:
  pipelines:
    traces: {receivers: [otlp], exporters: [debug]}
