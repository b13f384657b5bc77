groups:
  - name: fieldmill
    rules:
      - alert: FieldmillNoWorkers
        expr: max(fieldmill_backlog{fieldmill_state="runnable"}) > 0 and max(fieldmill_workers{fieldmill_state="live"}) == 0
        for: 10m
        labels: {severity: critical}
        annotations: {summary: Jobs are waiting and no worker is running.}
      - alert: FieldmillBlind
        expr: absent(fieldmill_backlog)
        for: 10m
        labels: {severity: critical}
        annotations: {summary: No Fieldmill process can read the fleet's state.}
      - alert: FieldmillPaused
        expr: max(fieldmill_backlog{fieldmill_state="paused"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: A batch with unfinished jobs is paused.}
      - alert: FieldmillFailing
        expr: sum(rate(fieldmill_jobs_total{fieldmill_status="failed"}[15m])) / sum(rate(fieldmill_jobs_total[15m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations: {summary: Over 5% of jobs are failing.}
      - alert: FieldmillProviderErrors
        expr: >-
          sum by (gen_ai_request_model) (rate(gen_ai_client_operation_duration_seconds_count{error_type!=""}[10m]))
          / sum by (gen_ai_request_model) (rate(gen_ai_client_operation_duration_seconds_count[10m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations: {summary: 'Over a quarter of the calls to {{ $labels.gen_ai_request_model }} are failing.'}
      - alert: FieldmillRetrySpend
        expr: sum(rate(fieldmill_cost_usd_total{fieldmill_attempt="retry"}[30m])) / sum(rate(fieldmill_cost_usd_total[30m])) > 0.3
        for: 30m
        labels: {severity: warning}
        annotations: {summary: Over 30% of the spend goes on retries.}
      - alert: FieldmillBudgetLow
        expr: >-
          min by (fieldmill_batch) (predict_linear(fieldmill_batch_budget_left_usd[15m], 3600)) < 0
          and max by (fieldmill_batch) (fieldmill_batch_pending) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: 'At this rate, batch {{ $labels.fieldmill_batch }} reaches its budget within an hour.'}
