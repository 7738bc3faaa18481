-- MySQL commits each of these statements by itself, so each is safe to repeat.

-- How far each consumer has come. It is stored before Kafka is told, so that an offset in Kafka
-- which is ahead of it shows that this database has lost commits.
CREATE TABLE IF NOT EXISTS oncebox_position (
    consumer        varchar(255) NOT NULL,
    topic           varchar(255) NOT NULL,
    kafka_partition integer NOT NULL,
    next_offset     bigint NOT NULL,      -- every record before it is DONE, QUEUED or DEAD
    version         bigint NOT NULL,      -- rises with each change, and travels with the offset in Kafka
    topic_id        varchar(64),          -- Kafka's id, which a topic that is created again does not keep
    id_scope        varchar(64) NOT NULL, -- sets the ids made from such a topic's offsets apart from the old ones
    instance        varchar(64),          -- the process that reads the partition, or that died reading it
    crashes         integer NOT NULL,     -- deaths of such processes since the position last moved
    end_offset      bigint,               -- the partition's end, as last seen
    progressed_at   datetime(6) DEFAULT (utc_timestamp(6)),
    PRIMARY KEY (consumer, topic, kafka_partition)
) ENGINE InnoDB COLLATE utf8mb4_0900_bin;

-- The processes of each consumer. The last one's row stays, to say since when none has run.
CREATE TABLE IF NOT EXISTS oncebox_instance (
    id              varchar(64) PRIMARY KEY,
    consumer        varchar(255) NOT NULL,
    has_id_function boolean NOT NULL, -- whether it finds message ids with a function of its own
    started_at      datetime(6) DEFAULT (utc_timestamp(6)),
    expires_at      datetime(6) NOT NULL
) ENGINE InnoDB COLLATE utf8mb4_0900_bin;

-- Offsets that a consumer was moved past without reading them.
CREATE TABLE IF NOT EXISTS oncebox_skip (
    id              bigint AUTO_INCREMENT PRIMARY KEY,
    consumer        varchar(255) NOT NULL,
    topic           varchar(255) NOT NULL,
    kafka_partition integer NOT NULL,
    first_offset    bigint NOT NULL,
    end_offset      bigint NOT NULL,     -- one past the last
    cause           varchar(64) NOT NULL -- seek, reset or first-start
) ENGINE InnoDB COLLATE utf8mb4_0900_bin;

-- Each time that messages may have been lost. Checks fail until an operator acknowledges it.
CREATE TABLE IF NOT EXISTS oncebox_loss (
    id              bigint AUTO_INCREMENT PRIMARY KEY,
    kind            varchar(64) NOT NULL,
    consumer        varchar(255) NOT NULL,
    topic           varchar(255) NOT NULL,
    kafka_partition integer NOT NULL,
    detail          text NOT NULL,
    created_at      datetime(6) DEFAULT (utc_timestamp(6)),
    acknowledged_at datetime(6)
) ENGINE InnoDB COLLATE utf8mb4_0900_bin;

-- Work that has stopped. The processes that see it renew the row for as long as it lasts.
CREATE TABLE IF NOT EXISTS oncebox_stall (
    consumer   varchar(255) NOT NULL, -- empty for the relays
    topic      varchar(255) NOT NULL, -- empty for all topics
    kind       varchar(64) NOT NULL,
    cause      text NOT NULL,
    began_at   datetime(6) NOT NULL,
    alerted_at datetime(6) NOT NULL,
    expires_at datetime(6) NOT NULL,
    PRIMARY KEY (consumer, topic, kind)
) ENGINE InnoDB COLLATE utf8mb4_0900_bin;

-- How keys were last mapped to partitions. A relay that would map them otherwise must not publish.
CREATE TABLE IF NOT EXISTS oncebox_publisher (
    id   integer PRIMARY KEY CHECK (id = 1),
    name varchar(64) -- the relays' partitioner
) ENGINE InnoDB COLLATE utf8mb4_0900_bin;

-- A relay sets aside the rows that wait, so that no poll walks them. The column is 0 for most rows, and
-- the key's hash for one that is set aside. Release 0.1.0 ignores it. ALTER TABLE has no IF NOT EXISTS.
SET @oncebox_change = if(
    EXISTS (SELECT 1 FROM information_schema.columns
            WHERE table_schema = database() AND table_name = 'oncebox_outbox' AND column_name = 'set_aside'),
    'DO 0',
    'ALTER TABLE oncebox_outbox ADD set_aside bigint NOT NULL DEFAULT 0,
         ADD INDEX oncebox_outbox_set_aside (set_aside, state, id)');
PREPARE oncebox_change FROM @oncebox_change;
-- Every enqueue would wait behind a request for the table's lock, so this fails rather than wait for long.
SET @oncebox_lock_wait = @@lock_wait_timeout, lock_wait_timeout = 5;
EXECUTE oncebox_change;
-- These tables empty page after page. By default InnoDB tries a merge for each row that leaves a half-empty one.
ALTER TABLE oncebox_outbox COMMENT 'MERGE_THRESHOLD=1';
ALTER TABLE oncebox_queue COMMENT 'MERGE_THRESHOLD=1';
SET lock_wait_timeout = @oncebox_lock_wait;
DEALLOCATE PREPARE oncebox_change;
