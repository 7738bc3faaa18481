-- Events that wait for Kafka's acknowledgement. Only topic, message_key, payload, message_id,
-- event_type and headers may be named in an INSERT.
CREATE TABLE oncebox_outbox (
    -- CACHE 1: ids drawn from a per-session cache would not follow the order of the INSERTs.
    id          bigint GENERATED ALWAYS AS IDENTITY (CACHE 1) PRIMARY KEY,
    topic       text NOT NULL,
    message_key bytea,
    payload     bytea,
    message_id  text NOT NULL DEFAULT gen_random_uuid()::text
                CONSTRAINT oncebox_message_id_has_1_to_255_bytes
                CHECK (octet_length(message_id) BETWEEN 1 AND 255),
    event_type  text,
    headers     jsonb,
    enqueued_at timestamptz NOT NULL DEFAULT statement_timestamp(),
    state       text NOT NULL DEFAULT 'PENDING', -- or DEAD
    attempts    integer NOT NULL DEFAULT 0,
    retry_at    timestamptz,
    last_error  text,
    -- Set on a copy: a replayed event, or a retry or DLT record.
    first_enqueued_at timestamptz
) WITH (
    autovacuum_vacuum_scale_factor = 0,
    autovacuum_vacuum_threshold = 5000,
    autovacuum_vacuum_cost_delay = 0,
    -- Truncation takes an exclusive lock, which would stall business transactions.
    vacuum_truncate = false
);

-- The rows that can block their key. An index entry cannot hold a key of any length.
CREATE INDEX oncebox_outbox_refused ON oncebox_outbox (substr(message_key, 1, 2000)) WHERE attempts > 0;

-- Not a generated column, which would make a small business transaction 7% slower.
CREATE FUNCTION oncebox_lane_of(key bytea, id bigint) RETURNS smallint LANGUAGE sql IMMUTABLE
AS $$ SELECT (coalesce(hashtext(encode(key, 'escape')), id) & 63)::smallint $$;

-- A relay's read, from one snapshot. It is a function for the sake of its settings: they keep a plan
-- that was cached while the outbox was empty from scanning it, and a poll is still one statement.
--
-- The first row is no event. Its id is the highest in the table, and its size is a landmark, which
-- changes whenever a row that was not sendable may have become so.
CREATE FUNCTION oncebox_sendable(
    floor_id bigint, max_bytes bigint, lane_mask bigint, loaded bigint[], left_out_topics text,
    dead_holds_key boolean, max_rows bigint
) RETURNS TABLE (
    id bigint, lane smallint, attempts integer, size bigint, enqueued_ms bigint, is_copy boolean,
    topic text, message_id text, event_type text, message_key bytea, payload bytea, headers text
) LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off SET plan_cache_mode = force_generic_plan
SET lock_timeout = '15s' AS $$
#variable_conflict use_column
DECLARE
    waiting bigint := (
        SELECT bit_xor(hashtextextended(state || attempts, id)) FROM oncebox_outbox
        WHERE attempts > 0 AND (state = 'DEAD' OR retry_at > now()));
    left_out text[] := string_to_array(left_out_topics, ',');
BEGIN
    id := (SELECT id FROM oncebox_outbox WHERE id > floor_id AND NOT EXISTS (SELECT FROM oncebox_cdc_mode)
           ORDER BY id DESC LIMIT 1);
    -- TRUNCATE changes the file, and a failover behind a pooler the start time. Both may reuse ids.
    size := hashtextextended(
        pg_relation_filenode('oncebox_outbox') || ' ' || date_part('epoch', pg_postmaster_start_time()),
        coalesce(waiting, 0));
    RETURN NEXT;
    IF id IS NULL THEN RETURN; END IF;
    RETURN QUERY
    SELECT id, oncebox_lane_of(message_key, id), attempts, size,
           ceil(date_part('epoch', coalesce(first_enqueued_at, enqueued_at)) * 1000)::bigint,
           first_enqueued_at IS NOT NULL, topic, message_id, event_type, message_key,
           CASE WHEN size <= max_bytes THEN payload END, CASE WHEN size <= max_bytes THEN headers END
    FROM (
        SELECT *, sum(size::integer) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) - size AS bytes_before
        FROM (
            SELECT id, attempts, enqueued_at, first_enqueued_at, topic, message_id, event_type, message_key,
                   payload, headers::text,
                   (coalesce(octet_length(message_key), 0) + coalesce(octet_length(payload), 0)
                       + coalesce(octet_length(headers::text), 0))::bigint AS size
            FROM oncebox_outbox o
            WHERE id > floor_id AND (lane_mask = -1 OR (lane_mask >> oncebox_lane_of(message_key, id)) & 1 = 1)
              AND id NOT IN (SELECT unnest(loaded)) AND topic <> ALL (left_out)
              AND state = 'PENDING' AND (retry_at IS NULL OR retry_at <= now())
              -- OFFSET 0 and the subtraction keep this a probe of the key's index, whatever the statistics say.
              AND (waiting IS NULL OR NOT EXISTS (
                  SELECT FROM oncebox_outbox refused
                  WHERE refused.attempts > 0 AND substr(refused.message_key, 1, 2000) = substr(o.message_key, 1, 2000)
                    AND refused.message_key = o.message_key AND refused.topic = o.topic AND refused.id - o.id < 0
                    AND CASE refused.state WHEN 'DEAD' THEN dead_holds_key ELSE refused.retry_at > now() END
                  OFFSET 0))
            ORDER BY id LIMIT max_rows
        ) oldest
    ) measured
    WHERE bytes_before < max_bytes;
END $$;

-- Events that Kafka has acknowledged: SENT.
CREATE TABLE oncebox_outbox_archive (
    id              bigint PRIMARY KEY,
    topic           text NOT NULL,
    message_key     bytea,
    payload         bytea,
    message_id      text NOT NULL,
    event_type      text,
    headers         jsonb,
    enqueued_at     timestamptz NOT NULL,
    attempts        integer NOT NULL,
    sent_at         timestamptz NOT NULL DEFAULT statement_timestamp(),
    kafka_partition integer NOT NULL,
    kafka_offset    bigint NOT NULL,
    is_copy         boolean NOT NULL DEFAULT false,
    erased          boolean NOT NULL DEFAULT false
);
-- The outbox has compressed what it could, and a second try on the rest would only cost time.
ALTER TABLE oncebox_outbox_archive ALTER payload SET STORAGE EXTERNAL;

CREATE TABLE oncebox_lane (
    lane       smallint PRIMARY KEY,
    relay_id   text,
    expires_at timestamptz NOT NULL DEFAULT '2000-01-01Z'
);
INSERT INTO oncebox_lane (lane) SELECT generate_series(0, 63);

CREATE TABLE oncebox_relay (
    id         text COLLATE "C" PRIMARY KEY,
    expires_at timestamptz NOT NULL,
    in_flight  integer NOT NULL, -- the PROCESSING count
    published  bigint NOT NULL,  -- since its start
    stalled    boolean NOT NULL  -- Kafka has not answered this relay for a whole lease
);

-- Registry ids, so that a service can start while the registry is away.
CREATE TABLE oncebox_schema (
    subject     text NOT NULL,
    fingerprint bytea NOT NULL, -- SHA-256 of the full schema text
    schema_id   bigint NOT NULL,
    PRIMARY KEY (subject, fingerprint)
);

CREATE TABLE oncebox_inbox (
    consumer   text COLLATE "C" NOT NULL,
    topic      text COLLATE "C" NOT NULL,
    message_id text COLLATE "C" NOT NULL,
    state      text NOT NULL, -- QUEUED, DONE, DEAD or DISCARDED
    updated_at timestamptz NOT NULL DEFAULT statement_timestamp(),
    PRIMARY KEY (consumer, topic, message_id)
);

-- Messages that failed, or wait behind one that did. The lowest seq of a key_id is its head.
CREATE TABLE oncebox_queue (
    seq             bigint GENERATED ALWAYS AS IDENTITY (CACHE 1) PRIMARY KEY,
    key_id          bytea NOT NULL, -- SHA-256 of consumer, topic and key
    consumer        text COLLATE "C" NOT NULL,
    topic           text COLLATE "C" NOT NULL,
    message_id      text COLLATE "C" NOT NULL,
    kafka_partition integer NOT NULL,
    kafka_offset    bigint NOT NULL,
    kafka_timestamp bigint,
    message_key     bytea,
    payload         bytea,
    headers         jsonb NOT NULL,
    queued_at       timestamptz NOT NULL DEFAULT statement_timestamp(),
    redrive         boolean NOT NULL DEFAULT false,
    phase           text NOT NULL, -- RUN, FAIL, or DEAD when a dead letter keeps its key held
    attempts        integer NOT NULL DEFAULT 0, -- failed runs of the handler
    mark_attempts   integer NOT NULL DEFAULT 0, -- failed runs of the DLT handler
    crashes         integer NOT NULL DEFAULT 0, -- takes of this phase that ended with no verdict
    token           text,
    due_at          timestamptz NOT NULL DEFAULT statement_timestamp(),
    cause           text,
    last_error      text
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);

CREATE INDEX oncebox_queue_heads ON oncebox_queue (key_id, seq);

-- A volatile function reads with a snapshot of its own, taken after its caller got the inbox
-- row. The settings keep a plan that was cached while the queue was empty from scanning it.
CREATE FUNCTION oncebox_key_is_held(key bytea) RETURNS boolean
LANGUAGE plpgsql VOLATILE SET enable_seqscan = off SET enable_bitmapscan = off AS $$
BEGIN
    RETURN EXISTS (SELECT FROM oncebox_queue WHERE key_id = key);
END $$;

-- A row here outlives its owner only if that process died while it handled the partition.
CREATE TABLE oncebox_partition_owner (
    consumer        text NOT NULL,
    topic           text NOT NULL,
    kafka_partition integer NOT NULL,
    instance        text NOT NULL,
    assignment      bigint NOT NULL,
    PRIMARY KEY (consumer, topic, kafka_partition)
);

CREATE TABLE oncebox_dead_letter (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    consumer        text COLLATE "C" NOT NULL,
    topic           text COLLATE "C" NOT NULL,
    message_id      text COLLATE "C" NOT NULL,
    kafka_partition integer NOT NULL,
    kafka_offset    bigint NOT NULL,
    kafka_timestamp bigint,
    message_key     bytea,
    payload         bytea,
    headers         jsonb NOT NULL,
    cause           text NOT NULL,
    error           text NOT NULL,
    attempts        integer NOT NULL,
    marked          boolean NOT NULL, -- whether the FAIL mark was made
    mark_error      text,             -- and if not, why
    pattern         text NOT NULL,    -- the error without its values, to group by
    key_id          bytea NOT NULL,   -- the line that a redrive joins
    queue_seq       bigint,           -- the queue row that keeps its key held, if any
    erased          boolean NOT NULL DEFAULT false,
    created_at      timestamptz NOT NULL DEFAULT statement_timestamp(),
    UNIQUE (consumer, topic, message_id)
);

CREATE TABLE oncebox_alert (
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    kind         text NOT NULL,
    consumer     text, -- NULL for a relay's alert
    topic        text NOT NULL,
    message_id   text,
    message_key  bytea,  -- never shown: it lets `forget` find the detail
    row_id       bigint, -- the dead letter, held key or outbox row
    detail       text NOT NULL,
    sent_to      text NOT NULL DEFAULT '', -- the sinks that have it while others fail
    created_at   timestamptz NOT NULL DEFAULT statement_timestamp(),
    due_at       timestamptz NOT NULL DEFAULT statement_timestamp(),
    delivered_at timestamptz
);

CREATE INDEX oncebox_alert_undelivered ON oncebox_alert (due_at) WHERE delivered_at IS NULL;

-- Lets one of many processes do a thing, and none do it again before `due_at`.
CREATE TABLE oncebox_reminder (
    subject text PRIMARY KEY,
    due_at  timestamptz NOT NULL,
    streak  integer NOT NULL
);

-- The topics of each consumer, as of its last start.
CREATE TABLE oncebox_subscription (
    consumer        text COLLATE "C" NOT NULL,
    topic           text COLLATE "C" NOT NULL,
    source          text COLLATE "C" NOT NULL, -- differs for a retry topic or a DLT
    retention_days  integer NOT NULL,          -- of its inbox rows
    longest_wait_ms bigint NOT NULL,           -- all of its retry delays together
    PRIMARY KEY (consumer, topic)
);

-- The partition count that each topic was last seen with.
CREATE TABLE oncebox_topic (
    topic      text PRIMARY KEY,
    partitions integer NOT NULL
);

-- Cleanup may have removed the id of a message that was enqueued up to this time.
CREATE TABLE oncebox_horizon (
    consumer text COLLATE "C" NOT NULL,
    topic    text COLLATE "C" NOT NULL,
    epoch_ms bigint NOT NULL,
    PRIMARY KEY (consumer, topic)
);

CREATE TABLE oncebox_audit (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    created_at timestamptz NOT NULL DEFAULT statement_timestamp(),
    actor      text NOT NULL,
    action     text NOT NULL,
    selection  text NOT NULL,
    changed    bigint NOT NULL DEFAULT 0
);

-- One row while CDC mode is on. Once `ended_at` is set, relays wait until the connector has passed it.
CREATE TABLE oncebox_cdc_mode (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    ended_at pg_lsn
);

-- What Debezium reads. A row is deleted in the transaction that writes it, so only the log ever has it.
CREATE TABLE oncebox_cdc (
    id          bigint PRIMARY KEY,
    topic       text NOT NULL,
    message_key bytea,
    payload     bytea,
    message_id  text NOT NULL,
    event_type  text,
    headers     jsonb,
    enqueued_ms bigint NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);

-- The outbox's trigger in CDC mode, whose argument is a row's most bytes. `oncebox cdc on` pins its
-- search_path and lets it run as its owner, so that a program needs no more rights than for the INSERT.
--
-- It deletes by ctid: through an index, SERIALIZABLE transactions would conflict with each other.
CREATE FUNCTION oncebox_to_cdc() RETURNS trigger LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    logged tid;
    size bigint := coalesce(octet_length(NEW.message_key), 0) + coalesce(octet_length(NEW.payload), 0)
        + coalesce(octet_length(NEW.headers::text), 0) + coalesce(octet_length(NEW.event_type), 0);
BEGIN
    -- The connector has no DEAD state: a row that Kafka cannot take would stop every other.
    IF NEW.topic !~ '^[A-Za-z0-9._-]{1,249}$' OR NEW.topic IN ('.', '..') THEN
        RAISE check_violation USING MESSAGE = format('%L is not a valid topic', NEW.topic);
    END IF;
    IF size > TG_ARGV[0]::integer THEN
        IF NEW.first_enqueued_at IS NULL OR NOT coalesce(NEW.headers @> '[["retry_topic-attempts"]]', false) THEN
            RAISE check_violation USING MESSAGE = format('the event has %s bytes, and CDC mode takes %s', size, TG_ARGV[0]);
        END IF;
        -- A retry or DLT record is only a timer. Without it, the consumer's sweeper wakes the key.
        DELETE FROM oncebox_outbox WHERE ctid = NEW.ctid;
        RETURN NULL;
    END IF;
    INSERT INTO oncebox_cdc
    VALUES (NEW.id, NEW.topic, NEW.message_key, NEW.payload, NEW.message_id, NEW.event_type, NEW.headers,
            ceil(date_part('epoch', coalesce(NEW.first_enqueued_at, NEW.enqueued_at)) * 1000))
    RETURNING ctid INTO logged;
    DELETE FROM oncebox_cdc WHERE ctid = logged;
    DELETE FROM oncebox_outbox WHERE ctid = NEW.ctid;
    RETURN NULL;
END $$;
-- Firing it needs no right, and no other role may put it on a table of its own.
REVOKE ALL ON FUNCTION oncebox_to_cdc FROM PUBLIC;
