-- How far each consumer has come. It is stored before Kafka is told, so that an offset in Kafka
-- which is ahead of it shows that this database has lost commits.
CREATE TABLE oncebox_position (
    consumer        text COLLATE "C" NOT NULL,
    topic           text COLLATE "C" NOT NULL,
    kafka_partition integer NOT NULL,
    next_offset     bigint NOT NULL,  -- every record before it is DONE, QUEUED or DEAD
    version         bigint NOT NULL,  -- rises with each change, and travels with the offset in Kafka
    topic_id        text,             -- Kafka's id, which a topic that is created again does not keep
    id_scope        text NOT NULL,    -- sets the ids made from such a topic's offsets apart from the old ones
    instance        text,             -- the process that reads the partition, or that died reading it
    crashes         integer NOT NULL, -- deaths of such processes since the position last moved
    end_offset      bigint,           -- the partition's end, as last seen
    progressed_at   timestamptz NOT NULL DEFAULT statement_timestamp(),
    PRIMARY KEY (consumer, topic, kafka_partition)
) WITH (fillfactor = 50);

-- The processes of each consumer. The last one's row stays, to say since when none has run.
CREATE TABLE oncebox_instance (
    id              text COLLATE "C" PRIMARY KEY,
    consumer        text COLLATE "C" NOT NULL,
    has_id_function boolean NOT NULL, -- whether it finds message ids with a function of its own
    started_at      timestamptz NOT NULL DEFAULT statement_timestamp(),
    expires_at      timestamptz NOT NULL
);

-- Offsets that a consumer was moved past without reading them.
CREATE TABLE oncebox_skip (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    consumer        text COLLATE "C" NOT NULL,
    topic           text COLLATE "C" NOT NULL,
    kafka_partition integer NOT NULL,
    first_offset    bigint NOT NULL,
    end_offset      bigint NOT NULL, -- one past the last
    cause           text NOT NULL    -- seek, reset or first-start
);

-- Each time that messages may have been lost. Checks fail until an operator acknowledges it.
CREATE TABLE oncebox_loss (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kind            text NOT NULL,
    consumer        text COLLATE "C" NOT NULL,
    topic           text COLLATE "C" NOT NULL,
    kafka_partition integer NOT NULL,
    detail          text NOT NULL,
    created_at      timestamptz NOT NULL DEFAULT statement_timestamp(),
    acknowledged_at timestamptz
);

-- Work that has stopped. The processes that see it renew the row for as long as it lasts.
CREATE TABLE oncebox_stall (
    consumer   text COLLATE "C" NOT NULL, -- empty for the relays
    topic      text COLLATE "C" NOT NULL, -- empty for all topics
    kind       text COLLATE "C" NOT NULL,
    cause      text NOT NULL,
    began_at   timestamptz NOT NULL,
    alerted_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (consumer, topic, kind)
);

-- How keys were last mapped to partitions. A relay that would map them otherwise must not publish.
CREATE TABLE oncebox_publisher (
    id   integer PRIMARY KEY CHECK (id = 1),
    name text -- the relays' partitioner, or `connector`
);
