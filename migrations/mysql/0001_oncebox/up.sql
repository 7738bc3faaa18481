-- MySQL commits each of these statements by itself, so each is safe to repeat.
-- Times are UTC. utf8mb4_0900_bin compares bytes, and unlike utf8mb4_bin keeps trailing spaces.
-- A time that defaults to utc_timestamp is never NULL. Declared NOT NULL, it would make MySQL 8.0.19
-- refuse every later ALTER TABLE.

-- Events that wait for Kafka's acknowledgement. Only topic, message_key, payload, message_id,
-- event_type and headers may be named in an INSERT.
CREATE TABLE IF NOT EXISTS oncebox_outbox (
    id          bigint AUTO_INCREMENT PRIMARY KEY,
    topic       varchar(255) NOT NULL,
    message_key longblob,
    payload     longblob,
    -- One more than the limit, so that the check also refuses an id that a lax sql_mode has cut.
    message_id  varchar(256) NOT NULL DEFAULT (uuid()),
    event_type  text,
    headers     json,
    enqueued_at datetime(6) DEFAULT (utc_timestamp(6)),
    lane        tinyint AS (coalesce(crc32(message_key), crc32(message_id)) % 64) STORED NOT NULL,
    -- Stored, so that a read can budget its bytes without touching the blobs.
    size        bigint AS (coalesce(length(message_key), 0) + coalesce(length(payload), 0)
                           + coalesce(length(headers), 0)) STORED NOT NULL,
    state       varchar(16) NOT NULL DEFAULT 'PENDING', -- or DEAD
    attempts    integer NOT NULL DEFAULT 0,
    retry_at    datetime(6),
    last_error  text,
    -- Set on a copy: a replayed event, or a retry or DLT record.
    first_enqueued_at datetime(6),
    -- Finds the rows that can block their key.
    refused_key bigint AS (if(attempts > 0, crc32(message_key), NULL)) STORED,
    INDEX oncebox_outbox_refused (refused_key),
    CONSTRAINT oncebox_message_id_has_1_to_255_bytes CHECK (length(message_id) BETWEEN 1 AND 255)
) ENGINE InnoDB COLLATE utf8mb4_0900_bin;

-- Events that Kafka has acknowledged: SENT.
CREATE TABLE IF NOT EXISTS oncebox_outbox_archive (
    id              bigint PRIMARY KEY,
    topic           varchar(255) NOT NULL,
    message_key     longblob,
    payload         longblob,
    message_id      varchar(255) NOT NULL,
    event_type      text,
    headers         json,
    enqueued_at     datetime(6) NOT NULL,
    attempts        integer NOT NULL,
    sent_at         datetime(6) DEFAULT (utc_timestamp(6)),
    kafka_partition integer NOT NULL,
    kafka_offset    bigint NOT NULL,
    is_copy         boolean NOT NULL DEFAULT false,
    erased          boolean NOT NULL DEFAULT false
) ENGINE InnoDB COLLATE utf8mb4_0900_bin;

CREATE TABLE IF NOT EXISTS oncebox_lane (
    lane       smallint PRIMARY KEY,
    relay_id   varchar(64),
    expires_at datetime(6) NOT NULL DEFAULT '2000-01-01'
) ENGINE InnoDB COLLATE utf8mb4_0900_bin;

INSERT IGNORE INTO oncebox_lane (lane)
WITH RECURSIVE lanes (lane) AS (SELECT 0 UNION ALL SELECT lane + 1 FROM lanes WHERE lane < 63)
SELECT lane FROM lanes;

CREATE TABLE IF NOT EXISTS oncebox_relay (
    id         varchar(64) PRIMARY KEY,
    expires_at datetime(6) NOT NULL,
    in_flight  integer NOT NULL, -- the PROCESSING count
    published  bigint NOT NULL,  -- since its start
    stalled    boolean NOT NULL  -- Kafka has not answered this relay for a whole lease
) ENGINE InnoDB COLLATE utf8mb4_0900_bin;

-- Registry ids, so that a service can start while the registry is away.
CREATE TABLE IF NOT EXISTS oncebox_schema (
    subject     varchar(700) NOT NULL,
    fingerprint binary(32) NOT NULL, -- SHA-256 of the full schema text
    schema_id   bigint NOT NULL,
    PRIMARY KEY (subject, fingerprint)
) ENGINE InnoDB COLLATE utf8mb4_0900_bin;

CREATE TABLE IF NOT EXISTS oncebox_inbox (
    consumer   varchar(255) NOT NULL,
    topic      varchar(255) NOT NULL,
    message_id varchar(255) NOT NULL,
    state      varchar(16) NOT NULL, -- QUEUED, DONE, DEAD or DISCARDED
    updated_at datetime(6) DEFAULT (utc_timestamp(6)),
    PRIMARY KEY (consumer, topic, message_id)
) ENGINE InnoDB COLLATE utf8mb4_0900_bin;

-- Messages that failed, or wait behind one that did. The lowest seq of a key_id is its head.
CREATE TABLE IF NOT EXISTS oncebox_queue (
    seq             bigint AUTO_INCREMENT PRIMARY KEY,
    key_id          binary(32) NOT NULL, -- SHA-256 of consumer, topic and key
    consumer        varchar(255) NOT NULL,
    topic           varchar(255) NOT NULL,
    message_id      varchar(255) NOT NULL,
    kafka_partition integer NOT NULL,
    kafka_offset    bigint NOT NULL,
    kafka_timestamp bigint,
    message_key     longblob,
    payload         longblob,
    headers         json NOT NULL,
    queued_at       datetime(6) DEFAULT (utc_timestamp(6)),
    redrive         boolean NOT NULL DEFAULT false,
    phase           varchar(16) NOT NULL, -- RUN, FAIL, or DEAD when a dead letter keeps its key held
    attempts        integer NOT NULL DEFAULT 0, -- failed runs of the handler
    mark_attempts   integer NOT NULL DEFAULT 0, -- failed runs of the DLT handler
    crashes         integer NOT NULL DEFAULT 0, -- takes of this phase that ended with no verdict
    token           varchar(64),
    due_at          datetime(6) DEFAULT (utc_timestamp(6)),
    cause           varchar(64),
    last_error      text,
    INDEX oncebox_queue_heads (key_id, seq)
) ENGINE InnoDB COLLATE utf8mb4_0900_bin;

-- A row here outlives its owner only if that process died while it handled the partition.
CREATE TABLE IF NOT EXISTS oncebox_partition_owner (
    consumer        varchar(255) NOT NULL,
    topic           varchar(255) NOT NULL,
    kafka_partition integer NOT NULL,
    instance        varchar(64) NOT NULL,
    assignment      bigint NOT NULL,
    PRIMARY KEY (consumer, topic, kafka_partition)
) ENGINE InnoDB COLLATE utf8mb4_0900_bin;

CREATE TABLE IF NOT EXISTS oncebox_dead_letter (
    id              bigint AUTO_INCREMENT PRIMARY KEY,
    consumer        varchar(255) NOT NULL,
    topic           varchar(255) NOT NULL,
    message_id      varchar(255) NOT NULL,
    kafka_partition integer NOT NULL,
    kafka_offset    bigint NOT NULL,
    kafka_timestamp bigint,
    message_key     longblob,
    payload         longblob,
    headers         json NOT NULL,
    cause           varchar(64) NOT NULL,
    error           text NOT NULL,
    attempts        integer NOT NULL,
    marked          boolean NOT NULL, -- whether the FAIL mark was made
    mark_error      text,             -- and if not, why
    pattern         varchar(200) NOT NULL, -- the error without its values, to group by
    key_id          binary(32) NOT NULL,   -- the line that a redrive joins
    queue_seq       bigint,                -- the queue row that keeps its key held, if any
    erased          boolean NOT NULL DEFAULT false,
    created_at      datetime(6) DEFAULT (utc_timestamp(6)),
    UNIQUE (consumer, topic, message_id)
) ENGINE InnoDB COLLATE utf8mb4_0900_bin;

CREATE TABLE IF NOT EXISTS oncebox_alert (
    id           bigint AUTO_INCREMENT PRIMARY KEY,
    kind         varchar(64) NOT NULL,
    consumer     varchar(255), -- NULL for a relay's alert
    topic        text NOT NULL,
    message_id   varchar(255),
    message_key  longblob, -- never shown: it lets `forget` find the detail
    row_id       bigint,   -- the dead letter, held key or outbox row
    detail       text NOT NULL,
    sent_to      text NOT NULL DEFAULT (''), -- the sinks that have it while others fail
    created_at   datetime(6) DEFAULT (utc_timestamp(6)),
    due_at       datetime(6) DEFAULT (utc_timestamp(6)),
    delivered_at datetime(6),
    INDEX oncebox_alert_undelivered (delivered_at, due_at)
) ENGINE InnoDB COLLATE utf8mb4_0900_bin;

-- Lets one of many processes do a thing, and none do it again before `due_at`.
CREATE TABLE IF NOT EXISTS oncebox_reminder (
    subject varchar(300) PRIMARY KEY,
    due_at  datetime(6) NOT NULL,
    streak  integer NOT NULL
) ENGINE InnoDB COLLATE utf8mb4_0900_bin;

-- The topics of each consumer, as of its last start.
CREATE TABLE IF NOT EXISTS oncebox_subscription (
    consumer        varchar(255) NOT NULL,
    topic           varchar(255) NOT NULL,
    source          varchar(255) NOT NULL, -- differs for a retry topic or a DLT
    retention_days  integer NOT NULL,      -- of its inbox rows
    longest_wait_ms bigint NOT NULL,       -- all of its retry delays together
    PRIMARY KEY (consumer, topic)
) ENGINE InnoDB COLLATE utf8mb4_0900_bin;

-- The partition count that each topic was last seen with.
CREATE TABLE IF NOT EXISTS oncebox_topic (
    topic      varchar(255) PRIMARY KEY,
    partitions integer NOT NULL
) ENGINE InnoDB COLLATE utf8mb4_0900_bin;

-- Cleanup may have removed the id of a message that was enqueued up to this time.
CREATE TABLE IF NOT EXISTS oncebox_horizon (
    consumer varchar(255) NOT NULL,
    topic    varchar(255) NOT NULL,
    epoch_ms bigint NOT NULL,
    PRIMARY KEY (consumer, topic)
) ENGINE InnoDB COLLATE utf8mb4_0900_bin;

CREATE TABLE IF NOT EXISTS oncebox_audit (
    id         bigint AUTO_INCREMENT PRIMARY KEY,
    created_at datetime(6) DEFAULT (utc_timestamp(6)),
    actor      text NOT NULL,
    action     varchar(64) NOT NULL,
    selection  text NOT NULL,
    changed    bigint NOT NULL DEFAULT 0
) ENGINE InnoDB COLLATE utf8mb4_0900_bin;
