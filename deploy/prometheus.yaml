global: {scrape_interval: 15s}
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: fieldmill
    dns_sd_configs:
      - {names: [worker], type: A, port: 9464}
      - {names: [api], type: A, port: 8080}
