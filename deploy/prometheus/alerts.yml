# Alert rules for provisionerd. They expect its scrape job to be named `provisionerd`.
groups:
  - name: provisionerd
    rules:
      - alert: ProvisionerdDown
        expr: up{job="provisionerd"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      # The workspace's next build usually collects the state; one that stays needs a person.
      - alert: ProvisionerdUndeliveredState
        expr: provisionerd_undelivered_states > 0
        for: 30m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} holds state that no client has confirmed."
          description: Keep its data directory, and see `provisionerd recover list`.

      - alert: ProvisionerdDatabaseAway
        expr: provisionerd_database_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot renew its leases."
          description: It refuses builds, and stops its applies after --lease-timeout.

      - alert: ProvisionerdUploadLag
        expr: provisionerd_upload_lag_seconds > 60
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has state that the database lacks."
          description: Do not delete it, or its data directory, until this ends.

      - alert: ProvisionerdLeasesLost
        expr: increase(provisionerd_evictions_total[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} was taken for lost, and has come back."
          description: See `provisionerd recover list` for results that came too late.

      - alert: ProvisionerdApplyLost
        expr: increase(provisionerd_lost_applies_total[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: "A replica was lost in mid-apply, so resources may exist that no state has."
          description: Follow "A lost replica" in docs/deploy.md.

      - alert: ProvisionerdTextFileBusy
        expr: increase(provisionerd_text_file_busy_total{cured="false"}[15m]) > 0
        labels:
          severity: critical
        annotations:
          summary: 'An init on {{ $labels.instance }} failed with "text file busy".'
          description: The critical log names the process that holds the file.

      - alert: ProvisionerdProviderFrozen
        expr: increase(provisionerd_providers_frozen_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "A provider froze on {{ $labels.instance }}."
          description: Its stacks are in the critical log.

      - alert: ProvisionerdRefusingSessions
        expr: increase(provisionerd_sessions_refused_total[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} keeps turning sessions away."
          description: Raise --max-sessions or --max-queued, or add replicas.

      - alert: ProvisionerdSlowQueue
        expr: histogram_quantile(0.9, rate(provisionerd_queue_wait_seconds_bucket[15m])) > 60
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "One queued session in ten waits over a minute for a slot on {{ $labels.instance }}."

      - alert: ProvisionerdStageFailing
        expr: |
          sum without (outcome) (increase(provisionerd_stage_duration_seconds_count{outcome="failed"}[30m])) >= 5
          and
          sum without (outcome) (increase(provisionerd_stage_duration_seconds_count{outcome="failed"}[30m]))
            / sum without (outcome) (increase(provisionerd_stage_duration_seconds_count[30m])) > 0.5
        labels:
          severity: warning
        annotations:
          summary: "Most {{ $labels.stage }} stages fail on {{ $labels.instance }}."

      - alert: ProvisionerdCredentialsStale
        expr: provisionerd_credentials_stale > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot load a changed token or certificate."
          description: The old one is still in force, and a restart would fail. The log names the file.

      - alert: ProvisionerdCallsDenied
        expr: increase(provisionerd_calls_denied_total[5m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} keeps getting calls without valid credentials."

      - alert: ProvisionerdProcessesReaped
        expr: increase(provisionerd_processes_reaped_total[1h]) > 10
        labels:
          severity: info
        annotations:
          summary: "Builds on {{ $labels.instance }} leave processes behind."
          description: They were killed, and warnings in the log name them.
