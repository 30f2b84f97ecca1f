# For `promtool test rules`: each alert fires in its case, and none on a healthy daemon.
rule_files: [alerts.yml]

tests:
  - name: a healthy daemon
    interval: 1m
    input_series:
      - { series: 'up{job="provisionerd"}', values: 1x60 }
      - { series: provisionerd_undelivered_states, values: 0x40 1x5 0x14 }
      - { series: provisionerd_database_up, values: 1x30 0 1x28 }
      - { series: provisionerd_upload_lag_seconds, values: 15x60 }
      - { series: 'provisionerd_text_file_busy_total{cured="true"}', values: 0+1x60 }
      - { series: provisionerd_sessions_refused_total, values: 0x44 9x15 }
      - { series: 'provisionerd_stage_duration_seconds_count{stage="init",outcome="succeeded"}', values: 0+9x60 }
      - { series: 'provisionerd_stage_duration_seconds_count{stage="init",outcome="failed"}', values: 0+1x60 }
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[1h])
        eval_time: 1h
        exp_samples: []

  - name: everything goes wrong
    interval: 1m
    input_series:
      - { series: 'up{job="provisionerd"}', values: 0x60 }
      - { series: provisionerd_undelivered_states, values: 1x60 }
      - { series: provisionerd_database_up, values: 0x60 }
      - { series: provisionerd_upload_lag_seconds, values: 0+60x60 }
      - { series: provisionerd_evictions_total, values: 0x55 1x4 }
      - { series: provisionerd_lost_applies_total, values: 0x55 1x4 }
      - { series: 'provisionerd_text_file_busy_total{cured="false"}', values: 0x55 1x4 }
      - { series: provisionerd_providers_frozen_total, values: 0x55 1x4 }
      - { series: provisionerd_sessions_refused_total, values: 0+1x60 }
      - { series: 'provisionerd_queue_wait_seconds_bucket{le="60.0"}', values: 0+1x60 }
      - { series: 'provisionerd_queue_wait_seconds_bucket{le="300.0"}', values: 0+2x60 }
      - { series: 'provisionerd_queue_wait_seconds_bucket{le="+Inf"}', values: 0+2x60 }
      - { series: 'provisionerd_stage_duration_seconds_count{stage="init",outcome="failed"}', values: 0+1x60 }
      - { series: provisionerd_credentials_stale, values: 1x60 }
      - { series: provisionerd_calls_denied_total, values: 0+1x60 }
      - { series: provisionerd_processes_reaped_total, values: 0+1x60 }
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 1h
        exp_samples: [{ value: 14 }]
