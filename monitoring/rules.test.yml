# Shows each rule firing and staying quiet: promtool test rules monitoring/rules.test.yml
rule_files:
  - rules.yml
evaluation_interval: 1m

tests:
  - name: the last relay goes, not the first
    interval: 1m
    input_series:
      - series: outbox_queue_pending{job="relay", instance="a"}
        values: 0+0x4 stale
      - series: outbox_queue_pending{job="relay", instance="b"}
        values: 0+0x19 stale
    alert_rule_test:
      - { alertname: OnceboxNoRelay, eval_time: 19m, exp_alerts: [] }
      - { alertname: OnceboxNoRelay, eval_time: 24m, exp_alerts: [] }
      - alertname: OnceboxNoRelay
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: No relay reports on the outbox, so events may not be published
              runbook: docs/runbook.md#no-relay

  - name: events grow old, and the relays' figures are not added up
    interval: 1m
    input_series:
      - series: outbox_queue_oldest_age_seconds{job="relay", instance="a"}
        values: 40+0x9 120+60x9 0
      - series: outbox_queue_oldest_age_seconds{job="relay", instance="b"}
        values: 40+0x9 120+60x9 0
    alert_rule_test:
      - { alertname: OnceboxBacklog, eval_time: 9m, exp_alerts: [] }
      - { alertname: OnceboxBacklog, eval_time: 14m, exp_alerts: [] }
      - alertname: OnceboxBacklog
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, job: relay }
            exp_annotations:
              summary: The oldest event in the outbox has waited for over a minute
              runbook: docs/runbook.md#backlog
      - { alertname: OnceboxBacklog, eval_time: 20m, exp_alerts: [] }

  - name: a row is dead until it is dealt with
    interval: 1m
    input_series:
      - series: outbox_queue_dead{job="relay", instance="a"}
        values: 0+0x4 1+0x4 0
      - series: outbox_queue_dead{job="relay", instance="b"}
        values: 0+0x4 1+0x4 0
    alert_rule_test:
      - { alertname: OnceboxDeadOutboxRow, eval_time: 4m, exp_alerts: [] }
      - alertname: OnceboxDeadOutboxRow
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, job: relay }
            exp_annotations:
              summary: The outbox holds events that the relay has given up on
              runbook: docs/runbook.md#dead-outbox-row
      - { alertname: OnceboxDeadOutboxRow, eval_time: 10m, exp_alerts: [] }

  - name: one consumer of two has dead letters
    interval: 1m
    input_series:
      - series: consumer_dead_letters{job="app", consumer="mail", instance="a"}
        values: 0+0x4 2+0x4 0
      - series: consumer_dead_letters{job="app", consumer="mail", instance="b"}
        values: 0+0x4 2+0x4 0
      - series: consumer_dead_letters{job="app", consumer="billing", instance="a"}
        values: 0+0x10
    alert_rule_test:
      - { alertname: OnceboxDeadLetter, eval_time: 4m, exp_alerts: [] }
      - alertname: OnceboxDeadLetter
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, job: app, consumer: mail }
            exp_annotations:
              summary: Consumer mail has dead letters
              runbook: docs/runbook.md#dead-letter
      - { alertname: OnceboxDeadLetter, eval_time: 10m, exp_alerts: [] }

  - name: a key is held for long, not for a few retries
    interval: 1m
    input_series:
      - series: consumer_keys_oldest_age_seconds{job="app", consumer="mail", instance="a"}
        values: 0+60x19 0
      - series: consumer_keys_oldest_age_seconds{job="app", consumer="mail", instance="b"}
        values: 0+60x19 0
      - series: consumer_keys_oldest_age_seconds{job="app", consumer="billing", instance="a"}
        values: 30+0x20
    alert_rule_test:
      - { alertname: OnceboxHeldKey, eval_time: 15m, exp_alerts: [] }
      - alertname: OnceboxHeldKey
        eval_time: 17m
        exp_alerts:
          - exp_labels: { severity: warning, job: app, consumer: mail }
            exp_annotations:
              summary: Consumer mail has held a key for over 15 minutes
              runbook: docs/runbook.md#held-key
      - { alertname: OnceboxHeldKey, eval_time: 20m, exp_alerts: [] }

  - name: one partition stands still while its neighbour goes on
    interval: 1m
    input_series:
      - series: consumer_lag{job="app", consumer="mail", topic="orders", partition="0"}
        values: 50+0x30
      - series: consumer_position{job="app", consumer="mail", topic="orders", partition="0"}
        values: 0+10x10 100+0x14 110+10x4
      - series: consumer_lag{job="app", consumer="mail", topic="orders", partition="1"}
        values: 50+0x30
      - series: consumer_position{job="app", consumer="mail", topic="orders", partition="1"}
        values: 0+10x30
    alert_rule_test:
      - { alertname: OnceboxConsumerStuck, eval_time: 10m, exp_alerts: [] }
      - { alertname: OnceboxConsumerStuck, eval_time: 17m, exp_alerts: [] }
      - alertname: OnceboxConsumerStuck
        eval_time: 21m
        exp_alerts:
          - exp_labels: { severity: critical, job: app, consumer: mail, topic: orders, partition: "0" }
            exp_annotations:
              summary: Consumer mail does not move in partition 0 of orders
              runbook: docs/runbook.md#consumer-stuck
      - { alertname: OnceboxConsumerStuck, eval_time: 27m, exp_alerts: [] }

  - name: a consumer is idle, and another reads a partition that it has taken over
    interval: 1m
    input_series:
      - series: consumer_lag{job="app", consumer="mail", topic="orders", partition="0"}
        values: 0+0x20
      - series: consumer_position{job="app", consumer="mail", topic="orders", partition="0"}
        values: 7+0x20
      - series: consumer_lag{job="app", instance="a", consumer="billing", topic="orders", partition="0"}
        values: 0+0x20
      - series: consumer_position{job="app", instance="a", consumer="billing", topic="orders", partition="0"}
        values: 7+0x20
      - series: consumer_lag{job="app", instance="b", consumer="billing", topic="orders", partition="0"}
        values: 50+0x20
      - series: consumer_position{job="app", instance="b", consumer="billing", topic="orders", partition="0"}
        values: 7+10x20
    alert_rule_test:
      - { alertname: OnceboxConsumerStuck, eval_time: 20m, exp_alerts: [] }

  - name: a topic is paused on purpose
    interval: 1m
    input_series:
      - series: consumer_lag{job="app", consumer="mail", topic="orders", partition="0"}
        values: 50+0x20
      - series: consumer_position{job="app", consumer="mail", topic="orders", partition="0"}
        values: 7+0x20
      - series: consumer_paused{job="app", instance="a", consumer="mail", topic="orders"}
        values: 1+0x20
    alert_rule_test:
      - { alertname: OnceboxConsumerStuck, eval_time: 20m, exp_alerts: [] }

  - name: work stops for a while, and a loss waits for an operator
    interval: 1m
    input_series:
      - series: outbox_stalls{job="app", instance="a"}
        values: 0 0 1 1 0
      - series: consumer_losses{job="app", consumer="mail"}
        values: 0 0 2 2 0
    alert_rule_test:
      - { alertname: OnceboxStalled, eval_time: 1m, exp_alerts: [] }
      - { alertname: OnceboxLoss, eval_time: 1m, exp_alerts: [] }
      - alertname: OnceboxStalled
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, job: app }
            exp_annotations:
              summary: Work is due and does not move
              runbook: docs/runbook.md#stalled
      - alertname: OnceboxLoss
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, job: app, consumer: mail }
            exp_annotations:
              summary: Consumer mail may have lost messages
              runbook: docs/runbook.md#losses
      - { alertname: OnceboxStalled, eval_time: 4m, exp_alerts: [] }
      - { alertname: OnceboxLoss, eval_time: 4m, exp_alerts: [] }

  - name: an alert stays undelivered, after one that got through
    interval: 1m
    input_series:
      - series: outbox_alerts_undelivered{job="relay", instance="a"}
        values: 1+0x3 0 1+0x14 0
      - series: outbox_alerts_undelivered{job="relay", instance="b"}
        values: 1+0x3 0 1+0x14 0
    alert_rule_test:
      - { alertname: OnceboxUndeliveredAlerts, eval_time: 3m, exp_alerts: [] }
      - { alertname: OnceboxUndeliveredAlerts, eval_time: 14m, exp_alerts: [] }
      - alertname: OnceboxUndeliveredAlerts
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, job: relay }
            exp_annotations:
              summary: Alerts in the database have gone undelivered for 10 minutes
              runbook: docs/runbook.md#undelivered-alerts
      - { alertname: OnceboxUndeliveredAlerts, eval_time: 20m, exp_alerts: [] }
