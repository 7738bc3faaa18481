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
    start_offset    bigint NOT NULL DEFAULT 0, -- where `start-from` has made the consumer begin
    end_offset      bigint,           -- the partition's end, as last seen
    progressed_at   timestamptz NOT NULL DEFAULT statement_timestamp(),
    PRIMARY KEY (consumer, topic, kafka_partition)
) WITH (fillfactor = 50);

-- The processes of each consumer. The last one's row stays, to say since when none has run.
CREATE TABLE oncebox_instance (
    id              text COLLATE "C" PRIMARY KEY,
    consumer        text COLLATE "C" NOT NULL,
    has_id_function boolean NOT NULL, -- whether it finds message ids with a function of its own
    ready_for       text, -- the tokens of the rebuilds whose topics it has stopped working on
    started_at      timestamptz NOT NULL DEFAULT statement_timestamp(),
    expires_at      timestamptz NOT NULL
);

-- The topics that a consumer must not work on. Its processes read them with each heartbeat.
CREATE TABLE oncebox_pause (
    consumer  text COLLATE "C" NOT NULL,
    topic     text COLLATE "C" NOT NULL, -- empty for all topics
    cause     text COLLATE "C" NOT NULL, -- pause or rebuild
    token     text, -- of the one run of a rebuild that may go on
    actor     text NOT NULL,
    paused_at timestamptz NOT NULL DEFAULT statement_timestamp(),
    PRIMARY KEY (consumer, topic, cause)
);

-- Offsets that a consumer was moved past without reading them.
CREATE TABLE oncebox_skip (
    id              bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    consumer        text COLLATE "C" NOT NULL,
    topic           text COLLATE "C" NOT NULL,
    kafka_partition integer NOT NULL,
    first_offset    bigint NOT NULL,
    end_offset      bigint NOT NULL, -- one past the last
    cause           text NOT NULL    -- seek, reset, first-start or start-from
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

-- Events that wait for their time. A relay then moves them into the outbox. Only topic, message_key, payload,
-- message_id, event_type, headers and due_at may be named in an INSERT.
CREATE TABLE oncebox_scheduled (
    id           bigint GENERATED ALWAYS AS IDENTITY (CACHE 1) PRIMARY KEY,
    topic        text COLLATE "C" NOT NULL,
    message_key  bytea,
    payload      bytea,
    message_id   text COLLATE "C" NOT NULL DEFAULT gen_random_uuid()::text
                 CONSTRAINT oncebox_scheduled_id_has_1_to_255_bytes
                 CHECK (octet_length(message_id) BETWEEN 1 AND 255),
    event_type   text,
    headers      jsonb,
    due_at       timestamptz NOT NULL
                 CONSTRAINT oncebox_due_at_is_in_the_years_1000_to_9999
                 CHECK (due_at >= '1000-01-01Z' AND due_at < '10000-01-01Z'),
    scheduled_at timestamptz NOT NULL DEFAULT statement_timestamp(),
    -- Set if the outbox has refused the event, as it may in CDC mode.
    retry_at     timestamptz,
    last_error   text,
    CONSTRAINT oncebox_scheduled_message UNIQUE (topic, message_id)
) WITH (autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 5000, vacuum_truncate = false);

CREATE INDEX oncebox_scheduled_due ON oncebox_scheduled (due_at, id);
CREATE INDEX oncebox_scheduled_refused ON oncebox_scheduled (retry_at) WHERE retry_at IS NOT NULL;

-- What has happened to messages that did not simply succeed: each failure, and each operator's change.
CREATE TABLE oncebox_history (
    id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    created_at  timestamptz NOT NULL DEFAULT statement_timestamp(),
    kind        text NOT NULL,
    consumer    text, -- NULL for what has happened in the outbox
    topic       text NOT NULL,
    message_id  text COLLATE "C" NOT NULL,
    message_key bytea,
    actor       text, -- the operator, if one has done it
    detail      text NOT NULL
);

CREATE INDEX oncebox_history_message ON oncebox_history (message_id);
CREATE INDEX oncebox_history_key ON oncebox_history (substr(message_key, 1, 200), id);

DO $$
DECLARE
    usual text := current_setting('lock_timeout');
BEGIN
    -- This lock blocks no enqueue. Waiting for it makes a running autovacuum give way, which takes a second.
    PERFORM set_config('lock_timeout', '1min', true);
    LOCK TABLE oncebox_subscription, oncebox_outbox IN SHARE UPDATE EXCLUSIVE MODE;
    -- Every enqueue waits behind a request for the next lock, so the request is soon withdrawn, and made again later.
    PERFORM set_config('lock_timeout', '500ms', true);
    FOR tries_left IN REVERSE 39 .. 0 LOOP
        BEGIN
            LOCK TABLE oncebox_subscription, oncebox_outbox;
            EXIT;
        EXCEPTION WHEN lock_not_available THEN
            IF tries_left = 0 THEN
                RAISE 'a transaction has used oncebox_outbox for a minute: end it, and migrate again';
            END IF;
            PERFORM pg_sleep(1);
        END;
    END LOOP;
    PERFORM set_config('lock_timeout', usual, true);
END $$;

-- What the operator's tools must know of a consumer: where it looks for a message's id before the `id` header, and how
-- many attempts it gives a message. A consumer of release 0.1.0 leaves the last one NULL.
ALTER TABLE oncebox_subscription
    ADD overrides_ids boolean NOT NULL DEFAULT false,
    ADD reads_cloud_events boolean NOT NULL DEFAULT false,
    ADD max_attempts integer;

-- A relay sets aside the rows that wait, so that no poll walks them. The column is 0 for most rows, the
-- key's hash for one that is set aside, and -1 for one that is brought back. Release 0.1.0 ignores it.
ALTER TABLE oncebox_outbox ADD set_aside bigint NOT NULL DEFAULT 0;
-- A DEAD row is set aside too, so that it turns up here when anyone retries it. Those that are not yet are here as well.
CREATE INDEX oncebox_outbox_set_aside ON oncebox_outbox (set_aside, id)
    WHERE set_aside <> 0 AND state = 'PENDING' OR set_aside <= 0 AND state = 'DEAD';

-- Always positive. A row with no key waits for no other, so its id stands in.
CREATE FUNCTION oncebox_key_hash(topic text, key bytea, id bigint) RETURNS bigint LANGUAGE sql IMMUTABLE
AS $$ SELECT coalesce(hashtextextended(encode(key, 'escape'), hashtext(topic)) & 9223372036854775807 | 1, id) $$;

-- Tells a row from another that has got its id, as after a failover.
CREATE FUNCTION oncebox_fingerprint(id bigint, message_id text, enqueued_at timestamptz) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT hashtextextended(message_id, hash_array_extended(ARRAY[enqueued_at], id)) $$;

CREATE FUNCTION oncebox_size(key bytea, payload bytea, headers jsonb) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
    SELECT (coalesce(octet_length(key), 0) + coalesce(octet_length(payload), 0)
            + coalesce(octet_length(headers::text), 0))::bigint $$;

-- A relay's read, from one snapshot. It is a function for the sake of its settings: they keep a plan
-- that was cached while the outbox was empty from scanning it, and a poll is still one statement.
--
-- Its first row has only a `survey` of the table. Each other row is an event, which `must_wait` during its backoff and
-- while an earlier row holds its key. A 0 or a false is sent as NULL, which costs nothing. A row of over
-- `max_row_bytes` comes without its key, payload and headers.
CREATE FUNCTION oncebox_read_outbox(
    floor_id bigint, highest_floor bigint, open_writers bigint[],
    lane_mask bigint, loaded bigint[], sentinel bigint, left_out_topics text, only_topic text,
    left_out_keys bigint[], only_keys bigint[], max_rows bigint, max_row_bytes bigint, dead_holds_key boolean
) RETURNS TABLE (
    survey text, id bigint, key_hash bigint, topic text, fingerprint bigint, lane smallint, size bigint,
    enqueued_ms bigint, attempts integer, is_copy boolean, must_wait boolean, is_brought_back boolean,
    message_id text, event_type text, message_key bytea, payload bytea, headers text
) LANGUAGE plpgsql STABLE
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off
SET plan_cache_mode = force_generic_plan SET lock_timeout = '15s' AS $$
#variable_conflict use_column
DECLARE
    -- The highest id that the relay does not have. With none, a poll ends after one short query.
    top bigint;
    last_id bigint;
    first_dead bigint;
    ended_writers bigint[] := '{}';
    brought_back bigint[] := '{}';
    has_set_aside boolean := false;
    is_cdc_on boolean;
    -- Whether any row is set aside, brought back or DEAD.
    has_waiting boolean;
    left_out text[] := string_to_array(left_out_topics, ',');
    -- The usual read, which then spends one test on each row in place of five.
    takes_all boolean := lane_mask = -1 AND left_out_topics = '' AND only_topic IS NULL
        AND cardinality(left_out_keys || only_keys) = 0;
BEGIN
    -- Each ORDER BY, range and subtraction below keeps a query on the right index, whatever the statistics say.
    SELECT (SELECT id FROM oncebox_outbox
            WHERE id > floor_id AND id IS DISTINCT FROM sentinel AND id NOT IN (SELECT unnest(loaded))
            ORDER BY id DESC LIMIT 1),
           (SELECT true FROM oncebox_outbox WHERE set_aside <> 0 AND state = 'PENDING' OR set_aside <= 0 AND state = 'DEAD'
            ORDER BY set_aside, id LIMIT 1),
           (SELECT true FROM oncebox_cdc_mode)
    INTO top, has_waiting, is_cdc_on;
    IF is_cdc_on THEN top := NULL; END IF;
    IF has_waiting THEN
        SELECT (SELECT true FROM oncebox_outbox WHERE set_aside > 0 AND state = 'PENDING'
                ORDER BY set_aside, id LIMIT 1) IS NOT NULL,
               ARRAY(SELECT id FROM oncebox_outbox WHERE set_aside < 0 AND state = 'PENDING' AND is_cdc_on IS NULL
                     ORDER BY set_aside, id),
               (SELECT id FROM oncebox_outbox WHERE set_aside BETWEEN 0 AND 0 AND state = 'DEAD'
                ORDER BY set_aside, id LIMIT 1)
        INTO has_set_aside, brought_back, first_dead;
    END IF;
    -- A read stops after so many ids if the floor can follow, so that none takes long.
    IF highest_floor - floor_id > 500000 THEN
        last_id := (SELECT id + 500000 FROM oncebox_outbox WHERE id > floor_id AND id < highest_floor - 500000
                    ORDER BY id LIMIT 1);
    END IF;
    IF cardinality(open_writers) > 0 THEN
        ended_writers := ARRAY(SELECT writer FROM unnest(open_writers) writer
                               WHERE pg_visible_in_snapshot(writer::text::xid8, pg_current_snapshot()));
    END IF;
    survey := json_build_object(
        -- TRUNCATE changes the file, and a failover behind a pooler the start time. Both may reuse ids.
        'id_generation', hash_array_extended(ARRAY[pg_postmaster_start_time()], pg_relation_filenode('oncebox_outbox')::bigint),
        'top', top, 'stopped_at', last_id, 'has_set_aside', has_set_aside, 'first_dead_not_set_aside', first_dead,
        'ended_writers', ended_writers);
    RETURN NEXT;
    IF top IS NULL AND cardinality(brought_back) = 0 THEN RETURN; END IF;
    dead_holds_key := dead_holds_key AND (
        SELECT true FROM oncebox_outbox WHERE attempts > 0 ORDER BY substr(message_key, 1, 2000) LIMIT 1) IS NOT NULL;
    RETURN QUERY
    SELECT NULL::text, id, oncebox_key_hash(topic, message_key, id), topic, oncebox_fingerprint(id, message_id, enqueued_at),
           oncebox_lane_of(message_key, id), size,
           ceil(date_part('epoch', coalesce(first_enqueued_at, enqueued_at)) * 1000)::bigint,
           nullif(attempts, 0), nullif(first_enqueued_at IS NOT NULL, false),
           CASE WHEN retry_at > now()
                  OR has_set_aside AND (
                      SELECT id <= e.id FROM oncebox_outbox
                      WHERE set_aside BETWEEN oncebox_key_hash(e.topic, e.message_key, e.id)
                                          AND oncebox_key_hash(e.topic, e.message_key, e.id)
                        AND set_aside <> 0 AND state = 'PENDING'
                      ORDER BY set_aside, id LIMIT 1)
                  OR dead_holds_key AND (
                      SELECT true FROM oncebox_outbox
                      WHERE attempts > 0 AND substr(message_key, 1, 2000) = substr(e.message_key, 1, 2000)
                        AND state = 'DEAD' AND message_key = e.message_key AND topic = e.topic AND id - e.id < 0
                      LIMIT 1)
                THEN true END,
           nullif(set_aside < 0, false), message_id, event_type, CASE WHEN size <= max_row_bytes THEN message_key END,
           CASE WHEN size <= max_row_bytes THEN payload END, CASE WHEN size <= max_row_bytes THEN headers::text END
    FROM (
        SELECT *, oncebox_size(message_key, payload, headers) AS size
        FROM ((SELECT * FROM oncebox_outbox WHERE id = ANY (brought_back) ORDER BY id)
              UNION ALL
              (SELECT * FROM oncebox_outbox WHERE id > floor_id AND set_aside = 0 AND state = 'PENDING' ORDER BY id)) unsent
        WHERE id <= coalesce(last_id, 9223372036854775807)
          AND (takes_all OR topic <> ALL (left_out) AND (only_topic IS NULL OR topic = only_topic)
               AND (cardinality(left_out_keys) = 0 OR oncebox_key_hash(topic, message_key, id) <> ALL (left_out_keys))
               AND (cardinality(only_keys) = 0 OR oncebox_key_hash(topic, message_key, id) = ANY (only_keys))
               AND (lane_mask = -1 OR (lane_mask >> oncebox_lane_of(message_key, id)) & 1 = 1))
          AND id NOT IN (SELECT unnest(loaded))
        ORDER BY id LIMIT max_rows
    ) e;
END $$;

-- What a read has left out of its large rows. One of over `max_bytes` is refused anyway, and needs only its key.
CREATE FUNCTION oncebox_read_contents(ids bigint[], max_bytes bigint)
RETURNS TABLE (id bigint, fingerprint bigint, size bigint, message_key bytea, payload bytea, headers text)
LANGUAGE sql STABLE SET enable_seqscan = off SET jit = off SET lock_timeout = '15s' AS $$
    SELECT id, oncebox_fingerprint(id, message_id, enqueued_at), size, message_key,
           CASE WHEN size <= max_bytes THEN payload END, CASE WHEN size <= max_bytes THEN headers::text END
    FROM oncebox_outbox, oncebox_size(message_key, payload, headers) size WHERE id = ANY (ids) $$;

-- Inserts the inbox rows of a batch as DONE, in the order of `ids`. If any is a duplicate, `is_new` has a byte for each,
-- which is 1 or 0. `held_keys` has those of the 32-byte `keys` that are held. It is volatile, so that it looks at the
-- queue with a snapshot from after the INSERT.
CREATE FUNCTION oncebox_admit(
    of_consumer text, of_topic text, ids jsonb, keys bytea, OUT is_new bytea, OUT held_keys bytea
) LANGUAGE plpgsql VOLATILE SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    -- It is sent along with its BEGIN, and must not commit by itself if that failed.
    IF current_setting('oncebox.begun') <> 'on' THEN RAISE 'no transaction has begun'; END IF;
    -- Duplicates are rare, and allowing for them takes half as long again.
    BEGIN
        INSERT INTO oncebox_inbox (consumer, topic, message_id, state)
        SELECT of_consumer, of_topic, jsonb_array_elements_text(ids), 'DONE';
    EXCEPTION WHEN unique_violation THEN
        WITH inserted AS (
            INSERT INTO oncebox_inbox (consumer, topic, message_id, state)
            SELECT of_consumer, of_topic, jsonb_array_elements_text(ids), 'DONE'
            ON CONFLICT DO NOTHING RETURNING message_id)
        SELECT string_agg(boolsend(id IN (SELECT message_id FROM inserted)), '' ORDER BY place)
        INTO is_new FROM jsonb_array_elements_text(ids) WITH ORDINALITY listed (id, place);
    END;
    SELECT string_agg(substr(keys, start, 32), '') INTO held_keys FROM generate_series(1, length(keys), 32) start
    WHERE (SELECT true FROM oncebox_queue WHERE key_id = substr(keys, start, 32) LIMIT 1);
END $$;

-- Sets queued messages DONE, and removes their rows unless they have failed or a rival has taken them. It
-- returns how many it removed. The settings keep a plan that was cached while a table was empty from scanning it.
CREATE FUNCTION oncebox_finish_queued(of_consumer text, of_topic text, ids jsonb, seqs bigint[], own_token text)
RETURNS bigint LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    removed bigint;
BEGIN
    -- It is sent along with its BEGIN, and must not commit by itself if that failed.
    IF current_setting('oncebox.begun') <> 'on' THEN RAISE 'no transaction has begun'; END IF;
    -- Given a list, a plan may look at all of the consumer's ids.
    FOR place IN 0 .. jsonb_array_length(ids) - 1 LOOP
        UPDATE oncebox_inbox SET state = 'DONE', updated_at = now()
        WHERE consumer = of_consumer AND topic = of_topic AND message_id = ids ->> place;
    END LOOP;
    DELETE FROM oncebox_queue
    WHERE seq = ANY (seqs) AND phase = 'RUN' AND attempts = 0 AND crashes = 0 AND coalesce(token = own_token, true);
    GET DIAGNOSTICS removed = ROW_COUNT;
    RETURN removed;
END $$;
