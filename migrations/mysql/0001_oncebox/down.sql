-- Deletes every event, message id and dead letter.
DROP TABLE IF EXISTS
    oncebox_outbox, oncebox_outbox_archive, oncebox_lane, oncebox_relay, oncebox_schema, oncebox_inbox,
    oncebox_queue, oncebox_partition_owner, oncebox_dead_letter, oncebox_alert, oncebox_reminder,
    oncebox_subscription, oncebox_topic, oncebox_horizon, oncebox_audit, oncebox_migration;
