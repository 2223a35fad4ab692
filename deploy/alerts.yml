# Prometheus alert rules. They expect the daemons in a scrape job named geotail.
groups:
  - name: geotail
    rules:
      - alert: GeotailDown
        expr: up{job="geotail"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "geotail on {{ $labels.instance }} does not answer, so nothing frees that node's cdc_raw."
          runbook_url: https://github.com/geotail/geotail/blob/main/docs/operations.md#geotaildown
      - alert: GeotailMissing
        expr: absent(up{job="geotail"})
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus has no target in the job geotail."
          runbook_url: https://github.com/geotail/geotail/blob/main/docs/operations.md#geotailmissing
      - alert: GeotailCDCRawFilling
        expr: geotail_cdc_raw_bytes / (geotail_cdc_raw_limit_bytes > 0) > 0.5
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "cdc_raw on {{ $labels.instance }} is {{ $value | humanizePercentage }} full."
          runbook_url: https://github.com/geotail/geotail/blob/main/docs/operations.md#geotailcdcrawfilling
      - alert: GeotailLogProblem
        expr: geotail_log_problem == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "geotail on {{ $labels.instance }} cannot follow, keep or free the commit log."
          runbook_url: https://github.com/geotail/geotail/blob/main/docs/operations.md#geotaillogproblem
      - alert: GeotailNotDelivering
        expr: geotail_state{state=~"starting|waiting_for_cassandra|blocked"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "geotail on {{ $labels.instance }} is in the state {{ $labels.state }}, and delivers nothing."
          runbook_url: https://github.com/geotail/geotail/blob/main/docs/operations.md#geotailnotdelivering
      - alert: GeotailWaitingForCDC
        expr: geotail_state{state="waiting_for_cdc"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "No source of geotail on {{ $labels.instance }} has cdc on."
          runbook_url: https://github.com/geotail/geotail/blob/main/docs/operations.md#geotailwaitingforcdc
      - alert: GeotailSetupProblem
        expr: geotail_problems{level="error"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "geotail on {{ $labels.instance }} has found a problem with its set-up."
          runbook_url: https://github.com/geotail/geotail/blob/main/docs/operations.md#geotailsetupproblem
      - alert: GeotailViewFailing
        expr: geotail_view_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "View {{ $labels.view }} on {{ $labels.instance }} cannot deliver."
          runbook_url: https://github.com/geotail/geotail/blob/main/docs/operations.md#geotailviewfailing
      - alert: GeotailViewLagging
        expr: geotail_view_lag_seconds > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "View {{ $labels.view }} on {{ $labels.instance }} is {{ $value | humanizeDuration }} behind."
          runbook_url: https://github.com/geotail/geotail/blob/main/docs/operations.md#geotailviewlagging
      - alert: GeotailStoreFilling
        expr: geotail_store_bytes / (geotail_store_budget_bytes > 0) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The segments kept on {{ $labels.instance }} take {{ $value | humanizePercentage }} of their budget."
          runbook_url: https://github.com/geotail/geotail/blob/main/docs/operations.md#geotailstorefilling
      - alert: GeotailGapOpen
        expr: geotail_view_gaps > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "View {{ $labels.view }} on {{ $labels.instance }} has missed part of the log, and has not yet made up for it."
          runbook_url: https://github.com/geotail/geotail/blob/main/docs/operations.md#geotailgapopen
      - alert: GeotailDeadLetters
        expr: increase(geotail_view_dead_letters_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "View {{ $labels.view }} on {{ $labels.instance }} is setting rows aside."
          runbook_url: https://github.com/geotail/geotail/blob/main/docs/operations.md#geotaildeadletters
      - alert: GeotailViewNotice
        expr: geotail_view_notice == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "View {{ $labels.view }} on {{ $labels.instance }} needs attention: {{ $labels.notice }}."
          runbook_url: https://github.com/geotail/geotail/blob/main/docs/operations.md#geotailviewnotice
      - alert: GeotailBadCopy
        expr: increase(geotail_view_bad_copies_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The copy of a split partition of view {{ $labels.view }} differed from the original."
          runbook_url: https://github.com/geotail/geotail/blob/main/docs/operations.md#geotailbadcopy
