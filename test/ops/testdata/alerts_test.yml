rule_files: [../../../deploy/alerts.yml]
tests:
  - name: a healthy daemon, and one that has only begun to wait for cdc, raise nothing
    interval: 1m
    input_series:
      - {series: 'up{job="geotail", instance="a"}', values: 1x30}
      - {series: 'geotail_state{instance="a", state="waiting_for_cdc"}', values: 1x30}
      - {series: 'geotail_state{instance="a", state="blocked"}', values: 0x30}
      - {series: 'geotail_cdc_raw_bytes{instance="a"}', values: 64x30}
      - {series: 'geotail_cdc_raw_limit_bytes{instance="a"}', values: 0x30} # unknown
      - {series: 'geotail_view_dead_letters_total{instance="a", view="v"}', values: 7x30}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 30m, exp_samples: []}
  - name: each trouble raises its own alert
    interval: 1m
    input_series:
      - {series: 'up{job="geotail", instance="a"}', values: 0x30}
      - {series: 'geotail_state{instance="b", state="blocked"}', values: 1x30}
      - {series: 'geotail_cdc_raw_bytes{instance="b"}', values: 60x30}
      - {series: 'geotail_cdc_raw_limit_bytes{instance="b"}', values: 100x30}
      - {series: 'geotail_view_lag_seconds{instance="b", view="v"}', values: 0+60x30}
      - {series: 'geotail_view_dead_letters_total{instance="b", view="v"}', values: 0x25 1x5}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="GeotailDown"}', value: 1}
          - {labels: '{alertname="GeotailNotDelivering"}', value: 1}
          - {labels: '{alertname="GeotailCDCRawFilling"}', value: 1}
          - {labels: '{alertname="GeotailViewLagging"}', value: 1}
          - {labels: '{alertname="GeotailDeadLetters"}', value: 1}
