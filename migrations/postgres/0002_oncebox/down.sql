-- Consumers then go on from their offsets in Kafka alone.
DROP TABLE IF EXISTS oncebox_position, oncebox_instance, oncebox_skip, oncebox_loss, oncebox_publisher, oncebox_stall;
DROP TABLE IF EXISTS oncebox_scheduled, oncebox_pause, oncebox_history;
DROP FUNCTION IF EXISTS oncebox_read_outbox, oncebox_key_hash, oncebox_fingerprint, oncebox_size;
DROP FUNCTION IF EXISTS oncebox_read_contents, oncebox_admit, oncebox_finish_queued;
ALTER TABLE oncebox_subscription DROP IF EXISTS overrides_ids, DROP IF EXISTS reads_cloud_events, DROP IF EXISTS max_attempts;
ALTER TABLE oncebox_outbox DROP IF EXISTS set_aside;
DELETE FROM oncebox_migration WHERE version = 2;
