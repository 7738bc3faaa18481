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

      # For each partition, so that its busy neighbours do not hide it.
      - alert: OnceboxConsumerStuck
        expr: |
          max by (job, consumer, topic, partition) (consumer_lag) > 0
          unless sum by (job, consumer, topic, partition) (changes(consumer_position[5m])) > 0
          unless on (job, consumer, topic) consumer_paused == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Consumer {{ $labels.consumer }} does not move in partition {{ $labels.partition }} of {{ $labels.topic }}
          runbook: docs/runbook.md#consumer-stuck

      - alert: OnceboxStalled
        expr: max by (job) (outbox_stalls) > 0
        labels:
          severity: critical
        annotations:
          summary: Work is due and does not move
          runbook: docs/runbook.md#stalled

      - alert: OnceboxLoss
        expr: max by (job, consumer) (consumer_losses) > 0
        labels:
          severity: critical
        annotations:
          summary: Consumer {{ $labels.consumer }} may have lost messages
          runbook: docs/runbook.md#losses

      - alert: OnceboxUndeliveredAlerts
        expr: max by (job) (outbox_alerts_undelivered) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Alerts in the database have gone undelivered for 10 minutes
          runbook: docs/runbook.md#undelivered-alerts
