# Prometheus alert rules for oncebox. The thresholds are starting points.
#
# Every process reports the same database-wide gauges, so the rules take their max, never their sum.
groups:
  - name: oncebox
    rules:
      # With several databases, copy this rule for each job: one live relay keeps it quiet for all.
      - alert: OnceboxNoRelay
        expr: absent(outbox_queue_pending)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No relay reports on the outbox, so events may not be published
          runbook: docs/runbook.md#no-relay

      # By age, since a long queue that moves is healthy.
      - alert: OnceboxBacklog
        expr: max by (job) (outbox_queue_oldest_age_seconds) > 60
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The oldest event in the outbox has waited for over a minute
          runbook: docs/runbook.md#backlog

      - alert: OnceboxDeadOutboxRow
        expr: max by (job) (outbox_queue_dead) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: The outbox holds events that the relay has given up on
          runbook: docs/runbook.md#dead-outbox-row

      - alert: OnceboxDeadLetter
        expr: max by (job, consumer) (consumer_dead_letters) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Consumer {{ $labels.consumer }} has dead letters
          runbook: docs/runbook.md#dead-letter

      # By age, since every retry holds its key for a while.
      - alert: OnceboxHeldKey
        expr: max by (job, consumer) (consumer_keys_oldest_age_seconds) > 900
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Consumer {{ $labels.consumer }} has held a key for over 15 minutes
          runbook: docs/runbook.md#held-key

      # `unless` rather than `== 0`, since a counter that has never counted may be absent.
      # Dropping duplicates, as after a rewind, is progress too.
      - alert: OnceboxConsumerStuck
        expr: |
          sum by (job, consumer, topic) (consumer_lag) > 0
          unless sum by (job, consumer, topic) (rate(consumer_messages_handled[5m])) > 0
          unless sum by (job, consumer, topic) (rate(consumer_messages_duplicate[5m])) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Consumer {{ $labels.consumer }} lags on {{ $labels.topic }} and handles nothing
          runbook: docs/runbook.md#consumer-stuck

      - alert: OnceboxUndeliveredAlerts
        expr: max by (job) (outbox_alerts_undelivered) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Alerts in the database have gone undelivered for 10 minutes
          runbook: docs/runbook.md#undelivered-alerts
