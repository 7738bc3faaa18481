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
    start_offset    bigint NOT NULL DEFAULT 0, -- where `start-from` has made the consumer begin
    end_offset      bigint,               -- the partition's end, as last seen
    progressed_at   datetime(6) DEFAULT (utc_timestamp(6)),
    PRIMARY KEY (consumer, topic, kafka_partition)
) ENGINE InnoDB COLLATE utf8mb4_0900_bin;

-- The processes of each consumer. The last one's row stays, to say since when none has run.
CREATE TABLE IF NOT EXISTS oncebox_instance (
    id              varchar(64) PRIMARY KEY,
    consumer        varchar(255) NOT NULL,
    has_id_function boolean NOT NULL, -- whether it finds message ids with a function of its own
    ready_for       text, -- the tokens of the rebuilds whose topics it has stopped working on
    started_at      datetime(6) DEFAULT (utc_timestamp(6)),
    expires_at      datetime(6) NOT NULL
) ENGINE InnoDB COLLATE utf8mb4_0900_bin;

-- The topics that a consumer must not work on. Its processes read them with each heartbeat.
CREATE TABLE IF NOT EXISTS oncebox_pause (
    consumer  varchar(255) NOT NULL,
    topic     varchar(255) NOT NULL, -- empty for all topics
    cause     varchar(64) NOT NULL, -- pause or rebuild
    token     varchar(64), -- of the one run of a rebuild that may go on
    actor     text NOT NULL,
    paused_at datetime(6) DEFAULT (utc_timestamp(6)),
    PRIMARY KEY (consumer, topic, cause)
) ENGINE InnoDB COLLATE utf8mb4_0900_bin;

-- Offsets that a consumer was moved past without reading them.
CREATE TABLE IF NOT EXISTS oncebox_skip (
    id              bigint AUTO_INCREMENT PRIMARY KEY,
    consumer        varchar(255) NOT NULL,
    topic           varchar(255) NOT NULL,
    kafka_partition integer NOT NULL,
    first_offset    bigint NOT NULL,
    end_offset      bigint NOT NULL,     -- one past the last
    cause           varchar(64) NOT NULL -- seek, reset, first-start or start-from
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

-- Events that wait for their time. A relay then moves them into the outbox. Only topic, message_key, payload,
-- message_id, event_type, headers and due_at may be named in an INSERT.
CREATE TABLE IF NOT EXISTS oncebox_scheduled (
    id           bigint AUTO_INCREMENT PRIMARY KEY,
    topic        varchar(255) NOT NULL,
    message_key  longblob,
    payload      longblob,
    -- One more than the limit, so that the check also refuses an id that a lax sql_mode has cut.
    message_id   varchar(256) NOT NULL DEFAULT (uuid()),
    event_type   text,
    headers      json,
    due_at       datetime(6) NOT NULL, -- in UTC
    scheduled_at datetime(6) DEFAULT (utc_timestamp(6)),
    -- Stored, so that a move can budget its bytes without touching the blobs.
    size         bigint AS (coalesce(length(payload), 0)) STORED NOT NULL,
    -- Set if the outbox has refused the event.
    retry_at     datetime(6),
    last_error   text,
    UNIQUE oncebox_scheduled_message (topic, message_id),
    INDEX oncebox_scheduled_due (due_at, id),
    CONSTRAINT oncebox_scheduled_id_has_1_to_255_bytes CHECK (length(message_id) BETWEEN 1 AND 255),
    -- A lax sql_mode takes a month or a day of 0, with which no time can be computed.
    CONSTRAINT oncebox_due_at_is_in_the_years_1000_to_9999
        CHECK (due_at >= '1000-01-01' AND month(due_at) > 0 AND dayofmonth(due_at) > 0)
) ENGINE InnoDB COLLATE utf8mb4_0900_bin COMMENT 'MERGE_THRESHOLD=1';

-- What has happened to messages that did not simply succeed: each failure, and each operator's change.
CREATE TABLE IF NOT EXISTS oncebox_history (
    id          bigint AUTO_INCREMENT PRIMARY KEY,
    created_at  datetime(6) DEFAULT (utc_timestamp(6)),
    kind        varchar(64) NOT NULL,
    consumer    varchar(255), -- NULL for what has happened in the outbox
    topic       varchar(255) NOT NULL,
    message_id  varchar(255) NOT NULL,
    message_key longblob,
    actor       text, -- the operator, if one has done it
    detail      text NOT NULL,
    INDEX oncebox_history_message (message_id),
    INDEX oncebox_history_key (message_key(200))
) ENGINE InnoDB COLLATE utf8mb4_0900_bin;

-- Every enqueue waits behind a request for the outbox's lock, so a request fails after the shortest time that MySQL has.
SET @oncebox_lock_wait = coalesce(@oncebox_lock_wait, @@lock_wait_timeout), lock_wait_timeout = 1;

-- What the operator's tools must know of a consumer: where it looks for a message's id before the `id` header, and how
-- many attempts it gives a message. A consumer of release 0.1.0 leaves the last one NULL.
-- ALTER TABLE has no IF NOT EXISTS.
SET @oncebox_change = if(
    EXISTS (SELECT 1 FROM information_schema.columns
            WHERE table_schema = database() AND table_name = 'oncebox_subscription' AND column_name = 'overrides_ids'),
    'DO 0',
    'ALTER TABLE oncebox_subscription ADD overrides_ids boolean NOT NULL DEFAULT false,
         ADD reads_cloud_events boolean NOT NULL DEFAULT false, ADD max_attempts integer');
PREPARE oncebox_change FROM @oncebox_change;
EXECUTE oncebox_change;

-- A relay sets aside the rows that wait, so that no poll walks them. The column is 0 for most rows, and
-- the key's hash for one that is set aside. Release 0.1.0 ignores it.
SET @oncebox_change = if(
    EXISTS (SELECT 1 FROM information_schema.columns
            WHERE table_schema = database() AND table_name = 'oncebox_outbox' AND column_name = 'set_aside'),
    'DO 0',
    'ALTER TABLE oncebox_outbox ADD set_aside bigint NOT NULL DEFAULT 0,
         ADD INDEX oncebox_outbox_set_aside (set_aside, state, id)');
PREPARE oncebox_change FROM @oncebox_change;
EXECUTE oncebox_change;
-- These tables empty page after page. By default InnoDB tries a merge for each row that leaves a half-empty one.
ALTER TABLE oncebox_outbox COMMENT 'MERGE_THRESHOLD=1';
ALTER TABLE oncebox_queue COMMENT 'MERGE_THRESHOLD=1';
SET lock_wait_timeout = @oncebox_lock_wait, @oncebox_lock_wait = NULL;
DEALLOCATE PREPARE oncebox_change;
