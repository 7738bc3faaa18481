-- Consumers then go on from their offsets in Kafka alone.
DROP TABLE IF EXISTS oncebox_position, oncebox_instance, oncebox_skip, oncebox_loss, oncebox_publisher, oncebox_stall;
DROP TABLE IF EXISTS oncebox_scheduled, oncebox_pause, oncebox_history;
ALTER TABLE oncebox_subscription DROP overrides_ids, DROP reads_cloud_events, DROP max_attempts;
ALTER TABLE oncebox_outbox DROP INDEX oncebox_outbox_set_aside, DROP set_aside;
DELETE FROM oncebox_migration WHERE version = 2;
