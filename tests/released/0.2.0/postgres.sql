SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE FUNCTION released_0_2_0_postgres.oncebox_admit(of_consumer text, of_topic text, ids jsonb, keys bytea, OUT is_new bytea, OUT held_keys bytea) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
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
CREATE FUNCTION released_0_2_0_postgres.oncebox_fingerprint(id bigint, message_id text, enqueued_at timestamp with time zone) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$ SELECT hashtextextended(message_id, hash_array_extended(ARRAY[enqueued_at], id)) $$;
CREATE FUNCTION released_0_2_0_postgres.oncebox_finish_queued(of_consumer text, of_topic text, ids jsonb, seqs bigint[], own_token text) RETURNS bigint
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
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
CREATE FUNCTION released_0_2_0_postgres.oncebox_key_hash(topic text, key bytea, id bigint) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$ SELECT coalesce(hashtextextended(encode(key, 'escape'), hashtext(topic)) & 9223372036854775807 | 1, id) $$;
CREATE FUNCTION released_0_2_0_postgres.oncebox_key_is_held(key bytea) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
BEGIN
    RETURN EXISTS (SELECT FROM oncebox_queue WHERE key_id = key);
END $$;
CREATE FUNCTION released_0_2_0_postgres.oncebox_lane_of(key bytea, id bigint) RETURNS smallint
    LANGUAGE sql IMMUTABLE
    AS $$ SELECT (coalesce(hashtext(encode(key, 'escape')), id) & 63)::smallint $$;
CREATE FUNCTION released_0_2_0_postgres.oncebox_read_contents(ids bigint[], max_bytes bigint) RETURNS TABLE(id bigint, fingerprint bigint, size bigint, message_key bytea, payload bytea, headers text)
    LANGUAGE sql STABLE
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '15s'
    AS $$
    SELECT id, oncebox_fingerprint(id, message_id, enqueued_at), size, message_key,
           CASE WHEN size <= max_bytes THEN payload END, CASE WHEN size <= max_bytes THEN headers::text END
    FROM oncebox_outbox, oncebox_size(message_key, payload, headers) size WHERE id = ANY (ids) $$;
CREATE FUNCTION released_0_2_0_postgres.oncebox_read_outbox(floor_id bigint, highest_floor bigint, open_writers bigint[], lane_mask bigint, loaded bigint[], sentinel bigint, left_out_topics text, only_topic text, left_out_keys bigint[], only_keys bigint[], max_rows bigint, max_row_bytes bigint, dead_holds_key boolean) RETURNS TABLE(survey text, id bigint, key_hash bigint, topic text, fingerprint bigint, lane smallint, size bigint, enqueued_ms bigint, attempts integer, is_copy boolean, must_wait boolean, is_brought_back boolean, message_id text, event_type text, message_key bytea, payload bytea, headers text)
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET enable_sort TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET lock_timeout TO '15s'
    AS $$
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
CREATE FUNCTION released_0_2_0_postgres.oncebox_sendable(floor_id bigint, max_bytes bigint, lane_mask bigint, loaded bigint[], left_out_topics text, dead_holds_key boolean, max_rows bigint) RETURNS TABLE(id bigint, lane smallint, attempts integer, size bigint, enqueued_ms bigint, is_copy boolean, topic text, message_id text, event_type text, message_key bytea, payload bytea, headers text)
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET plan_cache_mode TO 'force_generic_plan'
    SET lock_timeout TO '15s'
    AS $$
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
CREATE FUNCTION released_0_2_0_postgres.oncebox_size(key bytea, payload bytea, headers jsonb) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    AS $$
    SELECT (coalesce(octet_length(key), 0) + coalesce(octet_length(payload), 0)
            + coalesce(octet_length(headers::text), 0))::bigint $$;
CREATE FUNCTION released_0_2_0_postgres.oncebox_to_cdc() RETURNS trigger
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $_$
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
END $_$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE released_0_2_0_postgres.effect (
    seq bigint NOT NULL,
    what text NOT NULL
);
CREATE SEQUENCE released_0_2_0_postgres.effect_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE released_0_2_0_postgres.effect_seq_seq OWNED BY released_0_2_0_postgres.effect.seq;
CREATE TABLE released_0_2_0_postgres.oncebox_alert (
    id bigint NOT NULL,
    kind text NOT NULL,
    consumer text,
    topic text NOT NULL,
    message_id text,
    message_key bytea,
    row_id bigint,
    detail text NOT NULL,
    sent_to text DEFAULT ''::text NOT NULL,
    created_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    due_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    delivered_at timestamp with time zone
);
ALTER TABLE released_0_2_0_postgres.oncebox_alert ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME released_0_2_0_postgres.oncebox_alert_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE released_0_2_0_postgres.oncebox_audit (
    id bigint NOT NULL,
    created_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    selection text NOT NULL,
    changed bigint DEFAULT 0 NOT NULL
);
ALTER TABLE released_0_2_0_postgres.oncebox_audit ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME released_0_2_0_postgres.oncebox_audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE released_0_2_0_postgres.oncebox_cdc (
    id bigint NOT NULL,
    topic text NOT NULL,
    message_key bytea,
    payload bytea,
    message_id text NOT NULL,
    event_type text,
    headers jsonb,
    enqueued_ms bigint NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', vacuum_truncate='false');
CREATE TABLE released_0_2_0_postgres.oncebox_cdc_mode (
    only_row boolean DEFAULT true NOT NULL,
    ended_at pg_lsn,
    CONSTRAINT oncebox_cdc_mode_only_row_check CHECK (only_row)
);
CREATE TABLE released_0_2_0_postgres.oncebox_dead_letter (
    id bigint NOT NULL,
    consumer text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    message_id text NOT NULL COLLATE pg_catalog."C",
    kafka_partition integer NOT NULL,
    kafka_offset bigint NOT NULL,
    kafka_timestamp bigint,
    message_key bytea,
    payload bytea,
    headers jsonb NOT NULL,
    cause text NOT NULL,
    error text NOT NULL,
    attempts integer NOT NULL,
    marked boolean NOT NULL,
    mark_error text,
    pattern text NOT NULL,
    key_id bytea NOT NULL,
    queue_seq bigint,
    erased boolean DEFAULT false NOT NULL,
    created_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL
);
ALTER TABLE released_0_2_0_postgres.oncebox_dead_letter ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME released_0_2_0_postgres.oncebox_dead_letter_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE released_0_2_0_postgres.oncebox_history (
    id bigint NOT NULL,
    created_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    kind text NOT NULL,
    consumer text,
    topic text NOT NULL,
    message_id text NOT NULL COLLATE pg_catalog."C",
    message_key bytea,
    actor text,
    detail text NOT NULL
);
ALTER TABLE released_0_2_0_postgres.oncebox_history ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME released_0_2_0_postgres.oncebox_history_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE released_0_2_0_postgres.oncebox_horizon (
    consumer text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    epoch_ms bigint NOT NULL
);
CREATE TABLE released_0_2_0_postgres.oncebox_inbox (
    consumer text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    message_id text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL,
    updated_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL
);
CREATE TABLE released_0_2_0_postgres.oncebox_instance (
    id text NOT NULL COLLATE pg_catalog."C",
    consumer text NOT NULL COLLATE pg_catalog."C",
    has_id_function boolean NOT NULL,
    ready_for text,
    started_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    expires_at timestamp with time zone NOT NULL
);
CREATE TABLE released_0_2_0_postgres.oncebox_lane (
    lane smallint NOT NULL,
    relay_id text,
    expires_at timestamp with time zone DEFAULT '2000-01-01 00:00:00+00'::timestamp with time zone NOT NULL
);
CREATE TABLE released_0_2_0_postgres.oncebox_loss (
    id bigint NOT NULL,
    kind text NOT NULL,
    consumer text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    kafka_partition integer NOT NULL,
    detail text NOT NULL,
    created_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    acknowledged_at timestamp with time zone
);
ALTER TABLE released_0_2_0_postgres.oncebox_loss ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME released_0_2_0_postgres.oncebox_loss_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE released_0_2_0_postgres.oncebox_migration (
    version integer NOT NULL
);
CREATE TABLE released_0_2_0_postgres.oncebox_outbox (
    id bigint NOT NULL,
    topic text NOT NULL,
    message_key bytea,
    payload bytea,
    message_id text DEFAULT (gen_random_uuid())::text NOT NULL,
    event_type text,
    headers jsonb,
    enqueued_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    state text DEFAULT 'PENDING'::text NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    retry_at timestamp with time zone,
    last_error text,
    first_enqueued_at timestamp with time zone,
    set_aside bigint DEFAULT 0 NOT NULL,
    CONSTRAINT oncebox_message_id_has_1_to_255_bytes CHECK (((octet_length(message_id) >= 1) AND (octet_length(message_id) <= 255)))
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate='false');
CREATE TABLE released_0_2_0_postgres.oncebox_outbox_archive (
    id bigint NOT NULL,
    topic text NOT NULL,
    message_key bytea,
    payload bytea,
    message_id text NOT NULL,
    event_type text,
    headers jsonb,
    enqueued_at timestamp with time zone NOT NULL,
    attempts integer NOT NULL,
    sent_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    kafka_partition integer NOT NULL,
    kafka_offset bigint NOT NULL,
    is_copy boolean DEFAULT false NOT NULL,
    erased boolean DEFAULT false NOT NULL
);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_outbox_archive ALTER COLUMN payload SET STORAGE EXTERNAL;
ALTER TABLE released_0_2_0_postgres.oncebox_outbox ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME released_0_2_0_postgres.oncebox_outbox_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE released_0_2_0_postgres.oncebox_partition_owner (
    consumer text NOT NULL,
    topic text NOT NULL,
    kafka_partition integer NOT NULL,
    instance text NOT NULL,
    assignment bigint NOT NULL
);
CREATE TABLE released_0_2_0_postgres.oncebox_pause (
    consumer text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    cause text NOT NULL COLLATE pg_catalog."C",
    token text,
    actor text NOT NULL,
    paused_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL
);
CREATE TABLE released_0_2_0_postgres.oncebox_position (
    consumer text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    kafka_partition integer NOT NULL,
    next_offset bigint NOT NULL,
    version bigint NOT NULL,
    topic_id text,
    id_scope text NOT NULL,
    instance text,
    crashes integer NOT NULL,
    start_offset bigint DEFAULT 0 NOT NULL,
    end_offset bigint,
    progressed_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE released_0_2_0_postgres.oncebox_publisher (
    id integer NOT NULL,
    name text,
    CONSTRAINT oncebox_publisher_id_check CHECK ((id = 1))
);
CREATE TABLE released_0_2_0_postgres.oncebox_queue (
    seq bigint NOT NULL,
    key_id bytea NOT NULL,
    consumer text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    message_id text NOT NULL COLLATE pg_catalog."C",
    kafka_partition integer NOT NULL,
    kafka_offset bigint NOT NULL,
    kafka_timestamp bigint,
    message_key bytea,
    payload bytea,
    headers jsonb NOT NULL,
    queued_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    redrive boolean DEFAULT false NOT NULL,
    phase text NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    mark_attempts integer DEFAULT 0 NOT NULL,
    crashes integer DEFAULT 0 NOT NULL,
    token text,
    due_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    cause text,
    last_error text
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000');
ALTER TABLE released_0_2_0_postgres.oncebox_queue ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME released_0_2_0_postgres.oncebox_queue_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE released_0_2_0_postgres.oncebox_relay (
    id text NOT NULL COLLATE pg_catalog."C",
    expires_at timestamp with time zone NOT NULL,
    in_flight integer NOT NULL,
    published bigint NOT NULL,
    stalled boolean NOT NULL
);
CREATE TABLE released_0_2_0_postgres.oncebox_reminder (
    subject text NOT NULL,
    due_at timestamp with time zone NOT NULL,
    streak integer NOT NULL
);
CREATE TABLE released_0_2_0_postgres.oncebox_scheduled (
    id bigint NOT NULL,
    topic text NOT NULL COLLATE pg_catalog."C",
    message_key bytea,
    payload bytea,
    message_id text DEFAULT (gen_random_uuid())::text NOT NULL COLLATE pg_catalog."C",
    event_type text,
    headers jsonb,
    due_at timestamp with time zone NOT NULL,
    scheduled_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    retry_at timestamp with time zone,
    last_error text,
    CONSTRAINT oncebox_due_at_is_in_the_years_1000_to_9999 CHECK (((due_at >= '1000-01-01 00:00:00+00'::timestamp with time zone) AND (due_at < '10000-01-01 00:00:00+00'::timestamp with time zone))),
    CONSTRAINT oncebox_scheduled_id_has_1_to_255_bytes CHECK (((octet_length(message_id) >= 1) AND (octet_length(message_id) <= 255)))
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='5000', vacuum_truncate='false');
ALTER TABLE released_0_2_0_postgres.oncebox_scheduled ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME released_0_2_0_postgres.oncebox_scheduled_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE released_0_2_0_postgres.oncebox_schema (
    subject text NOT NULL,
    fingerprint bytea NOT NULL,
    schema_id bigint NOT NULL
);
CREATE TABLE released_0_2_0_postgres.oncebox_skip (
    id bigint NOT NULL,
    consumer text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    kafka_partition integer NOT NULL,
    first_offset bigint NOT NULL,
    end_offset bigint NOT NULL,
    cause text NOT NULL
);
ALTER TABLE released_0_2_0_postgres.oncebox_skip ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME released_0_2_0_postgres.oncebox_skip_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE released_0_2_0_postgres.oncebox_stall (
    consumer text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    cause text NOT NULL,
    began_at timestamp with time zone NOT NULL,
    alerted_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone NOT NULL
);
CREATE TABLE released_0_2_0_postgres.oncebox_subscription (
    consumer text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    source text NOT NULL COLLATE pg_catalog."C",
    retention_days integer NOT NULL,
    longest_wait_ms bigint NOT NULL,
    overrides_ids boolean DEFAULT false NOT NULL,
    reads_cloud_events boolean DEFAULT false NOT NULL,
    max_attempts integer
);
CREATE TABLE released_0_2_0_postgres.oncebox_topic (
    topic text NOT NULL,
    partitions integer NOT NULL
);
ALTER TABLE ONLY released_0_2_0_postgres.effect ALTER COLUMN seq SET DEFAULT nextval('released_0_2_0_postgres.effect_seq_seq'::regclass);
INSERT INTO released_0_2_0_postgres.effect VALUES (1, 'done/1');
INSERT INTO released_0_2_0_postgres.effect VALUES (3, 'discarded/1 FAIL: discarded/1 is invalid');
INSERT INTO released_0_2_0_postgres.effect VALUES (5, 'erased/1 FAIL: erased/1 is invalid');
INSERT INTO released_0_2_0_postgres.effect VALUES (7, 'marked/1 FAIL: <!channel> & <@U1>\r\nBcc: eve@example.com\r\n\u{1b}[2J\u{9b}2J <img src=x onerror=alert(1)>');
INSERT INTO released_0_2_0_postgres.effect VALUES (13, '? FAIL: cannot decode the record: expected ident at line 1 column 2');
INSERT INTO released_0_2_0_postgres.oncebox_alert OVERRIDING SYSTEM VALUE VALUES (1, 'dead-letter', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'discarded/1', '\x646973636172646564', 1, 'discarded/1 is invalid', '', '2027-01-02 12:26:56.1175+00', '2027-01-02 12:27:31.987763+00', '2027-01-02 12:26:56.992082+00');
INSERT INTO released_0_2_0_postgres.oncebox_alert OVERRIDING SYSTEM VALUE VALUES (3, 'dead-letter', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'marked/1', '\x6d61726b6564', 3, '<!channel> & <@U1>\r\nBcc: eve@example.com\r\n\u{1b}[2J\u{9b}2J <img src=x onerror=alert(1)>', '', '2027-01-02 12:26:56.21729+00', '2027-01-02 12:27:31.987763+00', '2027-01-02 12:26:56.992082+00');
INSERT INTO released_0_2_0_postgres.oncebox_alert OVERRIDING SYSTEM VALUE VALUES (2, 'dead-letter', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'erased/1', NULL, 2, 'erased', '', '2027-01-02 12:26:56.178487+00', '2027-01-02 12:27:31.987763+00', '2027-01-02 12:26:56.992082+00');
INSERT INTO released_0_2_0_postgres.oncebox_alert OVERRIDING SYSTEM VALUE VALUES (5, 'unmarked-dead-letter', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'unreadable/1', '\x756e7265616461626c65', 5, 'cannot decode the record: expected ident at line 1 column 2 (not marked: the event cannot be read)', '', '2027-01-02 12:26:56.347084+00', '2027-01-02 12:27:31.987763+00', NULL);
INSERT INTO released_0_2_0_postgres.oncebox_audit OVERRIDING SYSTEM VALUE VALUES (1, '2027-01-02 12:26:57.05573+00', 'ada', 'dead-letters discard', 'message-id=discarded/1', 1);
INSERT INTO released_0_2_0_postgres.oncebox_audit OVERRIDING SYSTEM VALUE VALUES (2, '2027-01-02 12:26:57.191607+00', 'ada', 'forget', 'key-sha256=1dd9fb612aac31eccdb1690a1ce14107cc79e9c70e2fc1485bf238b026c4f8dc', 7);
INSERT INTO released_0_2_0_postgres.oncebox_audit OVERRIDING SYSTEM VALUE VALUES (3, '2027-01-02 12:26:57.342168+00', 'ada', 'outbox replay', 'message-id=done/1', 1);
INSERT INTO released_0_2_0_postgres.oncebox_audit OVERRIDING SYSTEM VALUE VALUES (4, '2027-01-02 12:26:57.593646+00', 'ada', 'pause', 'consumer=released_0_2_0_postgres', 1);
INSERT INTO released_0_2_0_postgres.oncebox_dead_letter OVERRIDING SYSTEM VALUE VALUES (3, 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'marked/1', 0, 3, 1798892816195, '\x6d61726b6564', '\x7b226e616d65223a226d61726b65642f31222c22736372697074223a22686f7374696c65227d', '[["tenant", {"base64": "AP8="}], ["id", "marked/1"], ["oncebox-enqueued-at", "1798892816190"]]', 'permanent', '<!channel> & <@U1>\r\nBcc: eve@example.com\r\n\u{1b}[2J\u{9b}2J <img src=x onerror=alert(1)>', 1, true, NULL, '<!channel> & …: … <img src=x onerror=…', '\xc5e560e23295dda209b8128b254811146346c79933f388b21b3c6029f17b93b2', 3, false, '2027-01-02 12:26:56.214612+00');
INSERT INTO released_0_2_0_postgres.oncebox_dead_letter OVERRIDING SYSTEM VALUE VALUES (5, 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'unreadable/1', 0, 8, 1798892816258, '\x756e7265616461626c65', '\x6e6f204a534f4e', '[["id", "unreadable/1"], ["oncebox-enqueued-at", "1798892816253"]]', 'undecodable', 'cannot decode the record: expected ident at line 1 column 2', 0, false, 'the event cannot be read', 'cannot decode the record: expected ident at line … column …', '\x0fecdceb3de22d3551861737033e5bda353668fc3d7f963376b16c15ebaf9846', 6, false, '2027-01-02 12:26:56.337643+00');
INSERT INTO released_0_2_0_postgres.oncebox_dead_letter OVERRIDING SYSTEM VALUE VALUES (2, 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'erased/1', 0, 2, 1798892816156, NULL, NULL, '[]', 'permanent', 'erased', 1, true, NULL, 'erased', '\x0000000000000000000000000000000000000000000000000000000000000000', NULL, true, '2027-01-02 12:26:56.175355+00');
INSERT INTO released_0_2_0_postgres.oncebox_history OVERRIDING SYSTEM VALUE VALUES (1, '2027-01-02 12:26:56.089933+00', 'failed', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'discarded/1', '\x646973636172646564', NULL, 'failure 1: discarded/1 is invalid; sent to released_0_2_0_postgres-steps-released_0_2_0_postgres-dlt');
INSERT INTO released_0_2_0_postgres.oncebox_history OVERRIDING SYSTEM VALUE VALUES (2, '2027-01-02 12:26:56.115521+00', 'dead-letter', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'discarded/1', '\x646973636172646564', NULL, 'dead letter 1 (permanent): discarded/1 is invalid');
INSERT INTO released_0_2_0_postgres.oncebox_history OVERRIDING SYSTEM VALUE VALUES (3, '2027-01-02 12:26:56.116749+00', 'marked', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'discarded/1', '\x646973636172646564', NULL, 'the DLT handler has committed: the business record is marked FAIL');
INSERT INTO released_0_2_0_postgres.oncebox_history OVERRIDING SYSTEM VALUE VALUES (7, '2027-01-02 12:26:56.200432+00', 'failed', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'marked/1', '\x6d61726b6564', NULL, 'failure 1: <!channel> & <@U1>\r\nBcc: eve@example.com\r\n\u{1b}[2J\u{9b}2J <img src=x onerror=alert(1)>; sent to released_0_2_0_postgres-steps-released_0_2_0_postgres-dlt');
INSERT INTO released_0_2_0_postgres.oncebox_history OVERRIDING SYSTEM VALUE VALUES (8, '2027-01-02 12:26:56.216079+00', 'dead-letter', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'marked/1', '\x6d61726b6564', NULL, 'dead letter 3 (permanent): <!channel> & <@U1>\r\nBcc: eve@example.com\r\n\u{1b}[2J\u{9b}2J <img src=x onerror=alert(1)>');
INSERT INTO released_0_2_0_postgres.oncebox_history OVERRIDING SYSTEM VALUE VALUES (9, '2027-01-02 12:26:56.216889+00', 'marked', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'marked/1', '\x6d61726b6564', NULL, 'the DLT handler has committed: the business record is marked FAIL');
INSERT INTO released_0_2_0_postgres.oncebox_history OVERRIDING SYSTEM VALUE VALUES (10, '2027-01-02 12:26:56.277793+00', 'failed', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'retrying/1', '\x7265747279696e67', NULL, 'failure 1: retrying/1 is broken; sent to released_0_2_0_postgres-steps-released_0_2_0_postgres-retry-0');
INSERT INTO released_0_2_0_postgres.oncebox_history OVERRIDING SYSTEM VALUE VALUES (11, '2027-01-02 12:26:56.292128+00', 'failed', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'unreadable/1', '\x756e7265616461626c65', NULL, 'cannot decode the record: expected ident at line 1 column 2; sent to released_0_2_0_postgres-steps-released_0_2_0_postgres-dlt');
INSERT INTO released_0_2_0_postgres.oncebox_history OVERRIDING SYSTEM VALUE VALUES (12, '2027-01-02 12:26:56.298905+00', 'failed', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'taken/1', '\x74616b656e', NULL, 'failure 1: taken/1 is broken; sent to released_0_2_0_postgres-steps-released_0_2_0_postgres-retry-0');
INSERT INTO released_0_2_0_postgres.oncebox_history OVERRIDING SYSTEM VALUE VALUES (13, '2027-01-02 12:26:56.303631+00', 'failed', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'unmarkable/1', '\x756e6d61726b61626c65', NULL, 'failure 1: unmarkable/1 is invalid; sent to released_0_2_0_postgres-steps-released_0_2_0_postgres-dlt');
INSERT INTO released_0_2_0_postgres.oncebox_history OVERRIDING SYSTEM VALUE VALUES (16, '2027-01-02 12:26:56.345127+00', 'dead-letter', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'unreadable/1', '\x756e7265616461626c65', NULL, 'dead letter 5 (undecodable): cannot decode the record: expected ident at line 1 column 2; not marked: the event cannot be read');
INSERT INTO released_0_2_0_postgres.oncebox_history OVERRIDING SYSTEM VALUE VALUES (17, '2027-01-02 12:26:56.349103+00', 'failed', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'retrying/1', '\x7265747279696e67', NULL, 'failure 2: retrying/1 is broken; sent to released_0_2_0_postgres-steps-released_0_2_0_postgres-retry-1');
INSERT INTO released_0_2_0_postgres.oncebox_history OVERRIDING SYSTEM VALUE VALUES (18, '2027-01-02 12:26:56.349132+00', 'failed', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'unmarkable/1', '\x756e6d61726b61626c65', NULL, 'failure 1 of the DLT handler: the record is locked');
INSERT INTO released_0_2_0_postgres.oncebox_history OVERRIDING SYSTEM VALUE VALUES (19, '2027-01-02 12:26:56.370288+00', 'failed', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'taken/1', '\x74616b656e', NULL, 'failure 2: taken/1 is broken; sent to released_0_2_0_postgres-steps-released_0_2_0_postgres-retry-1');
INSERT INTO released_0_2_0_postgres.oncebox_history OVERRIDING SYSTEM VALUE VALUES (22, '2027-01-02 12:26:56.413252+00', 'failed', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'unmarkable/1', '\x756e6d61726b61626c65', NULL, 'failure 2 of the DLT handler: the record is locked');
INSERT INTO released_0_2_0_postgres.oncebox_history OVERRIDING SYSTEM VALUE VALUES (23, '2027-01-02 12:26:57.052661+00', 'discarded', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'discarded/1', '\x646973636172646564', 'ada', 'dead letter 1 is deleted, and the message never takes effect');
INSERT INTO released_0_2_0_postgres.oncebox_history OVERRIDING SYSTEM VALUE VALUES (4, '2027-01-02 12:26:56.164132+00', 'failed', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'erased/1', NULL, NULL, 'erased');
INSERT INTO released_0_2_0_postgres.oncebox_history OVERRIDING SYSTEM VALUE VALUES (5, '2027-01-02 12:26:56.177342+00', 'dead-letter', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'erased/1', NULL, NULL, 'erased');
INSERT INTO released_0_2_0_postgres.oncebox_history OVERRIDING SYSTEM VALUE VALUES (6, '2027-01-02 12:26:56.178101+00', 'marked', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'erased/1', NULL, NULL, 'erased');
INSERT INTO released_0_2_0_postgres.oncebox_history OVERRIDING SYSTEM VALUE VALUES (24, '2027-01-02 12:26:57.339688+00', 'replayed', NULL, 'released_0_2_0_postgres-steps', 'done/1', '\x646f6e65', 'ada', 'outbox row 1 is copied from the archive, to be published again');
INSERT INTO released_0_2_0_postgres.oncebox_horizon VALUES ('released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 1600000000000);
INSERT INTO released_0_2_0_postgres.oncebox_inbox VALUES ('released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'done/1', 'DONE', '2027-01-02 12:26:56.080843+00');
INSERT INTO released_0_2_0_postgres.oncebox_inbox VALUES ('released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'erased/1', 'DEAD', '2027-01-02 12:26:56.173705+00');
INSERT INTO released_0_2_0_postgres.oncebox_inbox VALUES ('released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'marked/1', 'DEAD', '2027-01-02 12:26:56.212975+00');
INSERT INTO released_0_2_0_postgres.oncebox_inbox VALUES ('released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'retrying/1', 'QUEUED', '2027-01-02 12:26:56.274171+00');
INSERT INTO released_0_2_0_postgres.oncebox_inbox VALUES ('released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'marked/2', 'QUEUED', '2027-01-02 12:26:56.276263+00');
INSERT INTO released_0_2_0_postgres.oncebox_inbox VALUES ('released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'retrying/2', 'QUEUED', '2027-01-02 12:26:56.292859+00');
INSERT INTO released_0_2_0_postgres.oncebox_inbox VALUES ('released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'taken/1', 'QUEUED', '2027-01-02 12:26:56.294412+00');
INSERT INTO released_0_2_0_postgres.oncebox_inbox VALUES ('released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'unmarkable/1', 'QUEUED', '2027-01-02 12:26:56.299605+00');
INSERT INTO released_0_2_0_postgres.oncebox_inbox VALUES ('released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'unreadable/1', 'DEAD', '2027-01-02 12:26:56.329992+00');
INSERT INTO released_0_2_0_postgres.oncebox_inbox VALUES ('released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'discarded/1', 'DISCARDED', '2027-01-02 12:26:57.048171+00');
INSERT INTO released_0_2_0_postgres.oncebox_instance VALUES ('01a2d65e-02ad-7526-b34b-27c233275ceb', 'released_0_2_0_postgres', false, '', '2027-01-02 12:26:55.038135+00', '2027-01-02 12:27:07.128094+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (0, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (1, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (2, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (3, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (4, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (5, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (6, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (7, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (8, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (9, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (10, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (11, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (12, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (13, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (14, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (15, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (16, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (17, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (18, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (19, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (20, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (21, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (22, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (23, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (24, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (25, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (26, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (27, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (28, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (29, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (30, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (31, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (32, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (33, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (34, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (35, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (36, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (37, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (38, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (39, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (40, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (41, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (42, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (43, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (44, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (45, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (46, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (47, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (48, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (49, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (50, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (51, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (52, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (53, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (54, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (55, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (56, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (57, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (58, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (59, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (60, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (61, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (62, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_lane VALUES (63, '01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00');
INSERT INTO released_0_2_0_postgres.oncebox_loss OVERRIDING SYSTEM VALUE VALUES (1, 'gap', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 0, 'offsets 0 to 1 are gone', '2027-01-02 12:26:57.612891+00', NULL);
INSERT INTO released_0_2_0_postgres.oncebox_migration VALUES (1);
INSERT INTO released_0_2_0_postgres.oncebox_migration VALUES (2);
INSERT INTO released_0_2_0_postgres.oncebox_outbox OVERRIDING SYSTEM VALUE VALUES (1003, 'released_0_2_0_postgres-steps', '\x70656e64696e67', '\x7b226e616d65223a2270656e64696e672f31222c22736372697074223a22227d', 'pending/1', NULL, '[["tenant", {"base64": "AP8="}]]', '2027-01-02 12:26:57.607309+00', 'PENDING', 0, NULL, NULL, NULL, 0);
INSERT INTO released_0_2_0_postgres.oncebox_outbox OVERRIDING SYSTEM VALUE VALUES (1002, 'released_0_2_0_postgres-steps', '\x72656675736564', '\x7b226e616d65223a22726566757365642f31222c22736372697074223a22227d', 'refused/1', NULL, '[["tenant", {"base64": "AP8="}]]', '2027-01-02 12:26:57.607309+00', 'PENDING', 1, '2027-01-02 12:26:57.607309+00', 'too large', NULL, 0);
INSERT INTO released_0_2_0_postgres.oncebox_outbox OVERRIDING SYSTEM VALUE VALUES (1000, 'released_0_2_0_postgres-steps', '\x64656164', '\x7b226e616d65223a22646561642f31222c22736372697074223a22227d', 'dead/1', NULL, '[["tenant", {"base64": "AP8="}]]', '2027-01-02 12:26:57.607309+00', 'DEAD', 3, NULL, 'too large', NULL, 711698608592369427);
INSERT INTO released_0_2_0_postgres.oncebox_outbox OVERRIDING SYSTEM VALUE VALUES (1001, 'released_0_2_0_postgres-steps', '\x64656164', '\x7b226e616d65223a22646561642f32222c22736372697074223a22227d', 'dead/2', NULL, '[["tenant", {"base64": "AP8="}]]', '2027-01-02 12:26:57.607309+00', 'PENDING', 0, NULL, NULL, NULL, 711698608592369427);
INSERT INTO released_0_2_0_postgres.oncebox_outbox_archive VALUES (1, 'released_0_2_0_postgres-steps', '\x646f6e65', '\x7b226e616d65223a22646f6e652f31222c22736372697074223a22227d', 'done/1', NULL, '[["tenant", {"base64": "AP8="}]]', '2027-01-02 12:26:54.971314+00', 0, '2027-01-02 12:26:55.100256+00', 0, 0, false, false);
INSERT INTO released_0_2_0_postgres.oncebox_outbox_archive VALUES (2, 'released_0_2_0_postgres-steps', '\x646973636172646564', '\x7b226e616d65223a226469736361726465642f31222c22736372697074223a227065726d616e656e74227d', 'discarded/1', NULL, '[["tenant", {"base64": "AP8="}]]', '2027-01-02 12:26:54.971314+00', 0, '2027-01-02 12:26:55.100256+00', 0, 1, false, false);
INSERT INTO released_0_2_0_postgres.oncebox_outbox_archive VALUES (3, 'released_0_2_0_postgres-steps-released_0_2_0_postgres-dlt', '\x646973636172646564', '\x7b226e616d65223a226469736361726465642f31222c22736372697074223a227065726d616e656e74227d', 'discarded/1', NULL, '[["tenant", {"base64": "AP8="}], ["id", "discarded/1"], ["oncebox-enqueued-at", "1798892814972"], ["retry_topic-attempts", {"base64": "AAAAAg=="}], ["retry_topic-backoff-timestamp", {"base64": "AaLWXgbX"}], ["retry_topic-original-timestamp", {"base64": "AaLWXgLP"}], ["kafka_dlt-original-consumer-group", "released_0_2_0_postgres"], ["kafka_original-topic", "released_0_2_0_postgres-steps"], ["kafka_original-partition", {"base64": "AAAAAA=="}], ["kafka_original-offset", {"base64": "AAAAAAAAAAE="}], ["kafka_original-timestamp", {"base64": "AAABotZeAs8="}], ["kafka_exception-fqcn", "oncebox.permanent"], ["kafka_exception-message", "discarded/1 is invalid"], ["kafka_dlt-original-topic", "released_0_2_0_postgres-steps"], ["kafka_dlt-original-partition", {"base64": "AAAAAA=="}], ["kafka_dlt-original-offset", {"base64": "AAAAAAAAAAE="}], ["kafka_dlt-original-timestamp", {"base64": "AAABotZeAs8="}], ["kafka_dlt-exception-fqcn", "oncebox.permanent"], ["kafka_dlt-exception-message", "discarded/1 is invalid"]]', '2027-01-02 12:26:56.091901+00', 0, '2027-01-02 12:26:56.127353+00', 0, 0, true, false);
INSERT INTO released_0_2_0_postgres.oncebox_outbox_archive VALUES (6, 'released_0_2_0_postgres-steps', '\x6d61726b6564', '\x7b226e616d65223a226d61726b65642f31222c22736372697074223a22686f7374696c65227d', 'marked/1', NULL, '[["tenant", {"base64": "AP8="}]]', '2027-01-02 12:26:56.189051+00', 0, '2027-01-02 12:26:56.238307+00', 0, 3, false, false);
INSERT INTO released_0_2_0_postgres.oncebox_outbox_archive VALUES (7, 'released_0_2_0_postgres-steps-released_0_2_0_postgres-dlt', '\x6d61726b6564', '\x7b226e616d65223a226d61726b65642f31222c22736372697074223a22686f7374696c65227d', 'marked/1', NULL, '[["tenant", {"base64": "AP8="}], ["id", "marked/1"], ["oncebox-enqueued-at", "1798892816190"], ["retry_topic-attempts", {"base64": "AAAAAg=="}], ["retry_topic-backoff-timestamp", {"base64": "AaLWXgdH"}], ["retry_topic-original-timestamp", {"base64": "AaLWXgdD"}], ["kafka_dlt-original-consumer-group", "released_0_2_0_postgres"], ["kafka_original-topic", "released_0_2_0_postgres-steps"], ["kafka_original-partition", {"base64": "AAAAAA=="}], ["kafka_original-offset", {"base64": "AAAAAAAAAAM="}], ["kafka_original-timestamp", {"base64": "AAABotZeB0M="}], ["kafka_exception-fqcn", "oncebox.permanent"], ["kafka_exception-message", "<!channel> & <@U1>\\r\\nBcc: eve@example.com\\r\\n\\u{1b}[2J\\u{9b}2J <img src=x onerror=alert(1)>"], ["kafka_dlt-original-topic", "released_0_2_0_postgres-steps"], ["kafka_dlt-original-partition", {"base64": "AAAAAA=="}], ["kafka_dlt-original-offset", {"base64": "AAAAAAAAAAM="}], ["kafka_dlt-original-timestamp", {"base64": "AAABotZeB0M="}], ["kafka_dlt-exception-fqcn", "oncebox.permanent"], ["kafka_dlt-exception-message", "<!channel> & <@U1>\\r\\nBcc: eve@example.com\\r\\n\\u{1b}[2J\\u{9b}2J <img src=x onerror=alert(1)>"]]', '2027-01-02 12:26:56.201368+00', 0, '2027-01-02 12:26:56.238307+00', 0, 2, true, false);
INSERT INTO released_0_2_0_postgres.oncebox_outbox_archive VALUES (8, 'released_0_2_0_postgres-steps', '\x6d61726b6564', '\x7b226e616d65223a226d61726b65642f32222c22736372697074223a22227d', 'marked/2', NULL, '[["tenant", {"base64": "AP8="}]]', '2027-01-02 12:26:56.250434+00', 0, '2027-01-02 12:26:56.343802+00', 0, 4, false, false);
INSERT INTO released_0_2_0_postgres.oncebox_outbox_archive VALUES (9, 'released_0_2_0_postgres-steps', '\x7265747279696e67', '\x7b226e616d65223a227265747279696e672f31222c22736372697074223a2262726f6b656e227d', 'retrying/1', NULL, '[["tenant", {"base64": "AP8="}]]', '2027-01-02 12:26:56.250434+00', 0, '2027-01-02 12:26:56.343802+00', 0, 5, false, false);
INSERT INTO released_0_2_0_postgres.oncebox_outbox_archive VALUES (10, 'released_0_2_0_postgres-steps', '\x7265747279696e67', '\x7b226e616d65223a227265747279696e672f32222c22736372697074223a22227d', 'retrying/2', NULL, '[["tenant", {"base64": "AP8="}]]', '2027-01-02 12:26:56.250434+00', 0, '2027-01-02 12:26:56.343802+00', 0, 9, false, false);
INSERT INTO released_0_2_0_postgres.oncebox_outbox_archive VALUES (11, 'released_0_2_0_postgres-steps', '\x74616b656e', '\x7b226e616d65223a2274616b656e2f31222c22736372697074223a2262726f6b656e227d', 'taken/1', NULL, '[["tenant", {"base64": "AP8="}]]', '2027-01-02 12:26:56.250434+00', 0, '2027-01-02 12:26:56.343802+00', 0, 6, false, false);
INSERT INTO released_0_2_0_postgres.oncebox_outbox_archive VALUES (12, 'released_0_2_0_postgres-steps', '\x756e6d61726b61626c65', '\x7b226e616d65223a22756e6d61726b61626c652f31222c22736372697074223a22756e6d61726b61626c65227d', 'unmarkable/1', NULL, '[["tenant", {"base64": "AP8="}]]', '2027-01-02 12:26:56.250434+00', 0, '2027-01-02 12:26:56.343802+00', 0, 7, false, false);
INSERT INTO released_0_2_0_postgres.oncebox_outbox_archive VALUES (13, 'released_0_2_0_postgres-steps', '\x756e7265616461626c65', '\x6e6f204a534f4e', 'unreadable/1', NULL, NULL, '2027-01-02 12:26:56.25215+00', 0, '2027-01-02 12:26:56.343802+00', 0, 8, false, false);
INSERT INTO released_0_2_0_postgres.oncebox_outbox_archive VALUES (14, 'released_0_2_0_postgres-steps-released_0_2_0_postgres-retry-0', '\x7265747279696e67', '\x7b226e616d65223a227265747279696e672f31222c22736372697074223a2262726f6b656e227d', 'retrying/1', NULL, '[["tenant", {"base64": "AP8="}], ["id", "retrying/1"], ["oncebox-enqueued-at", "1798892816251"], ["retry_topic-attempts", {"base64": "AAAAAg=="}], ["retry_topic-backoff-timestamp", {"base64": "AaLWXgfC"}], ["retry_topic-original-timestamp", {"base64": "AaLWXgeC"}], ["kafka_dlt-original-consumer-group", "released_0_2_0_postgres"], ["kafka_original-topic", "released_0_2_0_postgres-steps"], ["kafka_original-partition", {"base64": "AAAAAA=="}], ["kafka_original-offset", {"base64": "AAAAAAAAAAU="}], ["kafka_original-timestamp", {"base64": "AAABotZeB4I="}], ["kafka_exception-fqcn", "oncebox.retry"], ["kafka_exception-message", "retrying/1 is broken"]]', '2027-01-02 12:26:56.281322+00', 0, '2027-01-02 12:26:56.343802+00', 0, 0, true, false);
INSERT INTO released_0_2_0_postgres.oncebox_outbox_archive VALUES (4, 'released_0_2_0_postgres-steps', NULL, NULL, 'erased/1', NULL, NULL, '2027-01-02 12:26:56.153189+00', 0, '2027-01-02 12:26:56.238307+00', 0, 2, false, true);
INSERT INTO released_0_2_0_postgres.oncebox_outbox_archive VALUES (5, 'released_0_2_0_postgres-steps-released_0_2_0_postgres-dlt', NULL, NULL, 'erased/1', NULL, NULL, '2027-01-02 12:26:56.165194+00', 0, '2027-01-02 12:26:56.238307+00', 0, 1, true, true);
INSERT INTO released_0_2_0_postgres.oncebox_outbox_archive VALUES (15, 'released_0_2_0_postgres-steps-released_0_2_0_postgres-dlt', '\x756e7265616461626c65', '\x6e6f204a534f4e', 'unreadable/1', NULL, '[["id", "unreadable/1"], ["oncebox-enqueued-at", "1798892816253"], ["retry_topic-attempts", {"base64": "AAAAAQ=="}], ["retry_topic-backoff-timestamp", {"base64": "AaLWXgeV"}], ["retry_topic-original-timestamp", {"base64": "AaLWXgeC"}], ["kafka_dlt-original-consumer-group", "released_0_2_0_postgres"], ["kafka_original-topic", "released_0_2_0_postgres-steps"], ["kafka_original-partition", {"base64": "AAAAAA=="}], ["kafka_original-offset", {"base64": "AAAAAAAAAAg="}], ["kafka_original-timestamp", {"base64": "AAABotZeB4I="}], ["kafka_exception-fqcn", "oncebox.undecodable"], ["kafka_exception-message", "cannot decode the record: expected ident at line 1 column 2"], ["kafka_dlt-original-topic", "released_0_2_0_postgres-steps"], ["kafka_dlt-original-partition", {"base64": "AAAAAA=="}], ["kafka_dlt-original-offset", {"base64": "AAAAAAAAAAg="}], ["kafka_dlt-original-timestamp", {"base64": "AAABotZeB4I="}], ["kafka_dlt-exception-fqcn", "oncebox.undecodable"], ["kafka_dlt-exception-message", "cannot decode the record: expected ident at line 1 column 2"]]', '2027-01-02 12:26:56.300318+00', 0, '2027-01-02 12:26:56.343802+00', 0, 3, true, false);
INSERT INTO released_0_2_0_postgres.oncebox_outbox_archive VALUES (16, 'released_0_2_0_postgres-steps-released_0_2_0_postgres-retry-0', '\x74616b656e', '\x7b226e616d65223a2274616b656e2f31222c22736372697074223a2262726f6b656e227d', 'taken/1', NULL, '[["tenant", {"base64": "AP8="}], ["id", "taken/1"], ["oncebox-enqueued-at", "1798892816251"], ["retry_topic-attempts", {"base64": "AAAAAg=="}], ["retry_topic-backoff-timestamp", {"base64": "AaLWXgfX"}], ["retry_topic-original-timestamp", {"base64": "AaLWXgeC"}], ["kafka_dlt-original-consumer-group", "released_0_2_0_postgres"], ["kafka_original-topic", "released_0_2_0_postgres-steps"], ["kafka_original-partition", {"base64": "AAAAAA=="}], ["kafka_original-offset", {"base64": "AAAAAAAAAAY="}], ["kafka_original-timestamp", {"base64": "AAABotZeB4I="}], ["kafka_exception-fqcn", "oncebox.retry"], ["kafka_exception-message", "taken/1 is broken"]]', '2027-01-02 12:26:56.301131+00', 0, '2027-01-02 12:26:56.343802+00', 0, 1, true, false);
INSERT INTO released_0_2_0_postgres.oncebox_outbox_archive VALUES (17, 'released_0_2_0_postgres-steps-released_0_2_0_postgres-dlt', '\x756e6d61726b61626c65', '\x7b226e616d65223a22756e6d61726b61626c652f31222c22736372697074223a22756e6d61726b61626c65227d', 'unmarkable/1', NULL, '[["tenant", {"base64": "AP8="}], ["id", "unmarkable/1"], ["oncebox-enqueued-at", "1798892816251"], ["retry_topic-attempts", {"base64": "AAAAAg=="}], ["retry_topic-backoff-timestamp", {"base64": "AaLWXgen"}], ["retry_topic-original-timestamp", {"base64": "AaLWXgeC"}], ["kafka_dlt-original-consumer-group", "released_0_2_0_postgres"], ["kafka_original-topic", "released_0_2_0_postgres-steps"], ["kafka_original-partition", {"base64": "AAAAAA=="}], ["kafka_original-offset", {"base64": "AAAAAAAAAAc="}], ["kafka_original-timestamp", {"base64": "AAABotZeB4I="}], ["kafka_exception-fqcn", "oncebox.permanent"], ["kafka_exception-message", "unmarkable/1 is invalid"], ["kafka_dlt-original-topic", "released_0_2_0_postgres-steps"], ["kafka_dlt-original-partition", {"base64": "AAAAAA=="}], ["kafka_dlt-original-offset", {"base64": "AAAAAAAAAAc="}], ["kafka_dlt-original-timestamp", {"base64": "AAABotZeB4I="}], ["kafka_dlt-exception-fqcn", "oncebox.permanent"], ["kafka_dlt-exception-message", "unmarkable/1 is invalid"]]', '2027-01-02 12:26:56.305696+00', 0, '2027-01-02 12:26:56.343802+00', 0, 4, true, false);
INSERT INTO released_0_2_0_postgres.oncebox_outbox_archive VALUES (18, 'released_0_2_0_postgres-steps-released_0_2_0_postgres-retry-1', '\x7265747279696e67', '\x7b226e616d65223a227265747279696e672f31222c22736372697074223a2262726f6b656e227d', 'retrying/1', NULL, '[["tenant", {"base64": "AP8="}], ["id", "retrying/1"], ["oncebox-enqueued-at", "1798892816251"], ["retry_topic-attempts", {"base64": "AAAAAw=="}], ["retry_topic-backoff-timestamp", {"base64": "AaNNk5vb"}], ["retry_topic-original-timestamp", {"base64": "AaLWXgeC"}], ["kafka_dlt-original-consumer-group", "released_0_2_0_postgres"], ["kafka_original-topic", "released_0_2_0_postgres-steps"], ["kafka_original-partition", {"base64": "AAAAAA=="}], ["kafka_original-offset", {"base64": "AAAAAAAAAAU="}], ["kafka_original-timestamp", {"base64": "AAABotZeB4I="}], ["kafka_exception-fqcn", "oncebox.retry"], ["kafka_exception-message", "retrying/1 is broken"]]', '2027-01-02 12:26:56.350753+00', 0, '2027-01-02 12:26:56.411684+00', 0, 0, true, false);
INSERT INTO released_0_2_0_postgres.oncebox_outbox_archive VALUES (19, 'released_0_2_0_postgres-steps-released_0_2_0_postgres-retry-1', '\x74616b656e', '\x7b226e616d65223a2274616b656e2f31222c22736372697074223a2262726f6b656e227d', 'taken/1', NULL, '[["tenant", {"base64": "AP8="}], ["id", "taken/1"], ["oncebox-enqueued-at", "1798892816251"], ["retry_topic-attempts", {"base64": "AAAAAw=="}], ["retry_topic-backoff-timestamp", {"base64": "AaNNk5vy"}], ["retry_topic-original-timestamp", {"base64": "AaLWXgeC"}], ["kafka_dlt-original-consumer-group", "released_0_2_0_postgres"], ["kafka_original-topic", "released_0_2_0_postgres-steps"], ["kafka_original-partition", {"base64": "AAAAAA=="}], ["kafka_original-offset", {"base64": "AAAAAAAAAAY="}], ["kafka_original-timestamp", {"base64": "AAABotZeB4I="}], ["kafka_exception-fqcn", "oncebox.retry"], ["kafka_exception-message", "taken/1 is broken"]]', '2027-01-02 12:26:56.371106+00', 0, '2027-01-02 12:26:56.411684+00', 0, 1, true, false);
INSERT INTO released_0_2_0_postgres.oncebox_outbox_archive VALUES (20, 'released_0_2_0_postgres-steps', '\x646f6e65', '\x7b226e616d65223a22646f6e652f31222c22736372697074223a22227d', 'done/1', NULL, '[["tenant", {"base64": "AP8="}]]', '2027-01-02 12:26:57.341023+00', 0, '2027-01-02 12:26:57.390818+00', 0, 10, true, false);
INSERT INTO released_0_2_0_postgres.oncebox_partition_owner VALUES ('released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 0, '01a2d65e-02ad-7526-b34b-27c233275ceb', 1);
INSERT INTO released_0_2_0_postgres.oncebox_pause VALUES ('released_0_2_0_postgres', '', 'pause', NULL, 'ada', '2027-01-02 12:26:57.587605+00');
INSERT INTO released_0_2_0_postgres.oncebox_position VALUES ('released_0_2_0_postgres', 'released_0_2_0_postgres-steps-released_0_2_0_postgres-retry-1', 0, 0, 1, 'mDeCDLyqStmJnXWE449kjg', '', '01a2d65e-02ad-7526-b34b-27c233275ceb', 0, 0, NULL, '2027-01-02 12:26:55.110854+00');
INSERT INTO released_0_2_0_postgres.oncebox_position VALUES ('released_0_2_0_postgres', 'released_0_2_0_postgres-steps-released_0_2_0_postgres-dlt', 0, 5, 3, 'TyivgDI8RBuyoMiu47toAQ', '', '01a2d65e-02ad-7526-b34b-27c233275ceb', 0, 0, NULL, '2027-01-02 12:26:56.327816+00');
INSERT INTO released_0_2_0_postgres.oncebox_position VALUES ('released_0_2_0_postgres', 'released_0_2_0_postgres-steps-released_0_2_0_postgres-retry-0', 0, 2, 2, 'i13S1snmQ8i55v6qn4y9sQ', '', '01a2d65e-02ad-7526-b34b-27c233275ceb', 0, 0, NULL, '2027-01-02 12:26:56.627934+00');
INSERT INTO released_0_2_0_postgres.oncebox_position VALUES ('released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 0, 11, 4, 'bGhcV9aAQ1awZjcaA4n/Jg', '', '01a2d65e-02ad-7526-b34b-27c233275ceb', 0, 0, NULL, '2027-01-02 12:26:57.427295+00');
INSERT INTO released_0_2_0_postgres.oncebox_publisher VALUES (1, 'murmur2');
INSERT INTO released_0_2_0_postgres.oncebox_queue OVERRIDING SYSTEM VALUE VALUES (9, '\xaea3e025c06396b36786ec2a4322ef2f3ac4ed2c44470153c2b6318b71287eea', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'unmarkable/1', 0, 7, 1798892816258, '\x756e6d61726b61626c65', '\x7b226e616d65223a22756e6d61726b61626c652f31222c22736372697074223a22756e6d61726b61626c65227d', '[["tenant", {"base64": "AP8="}], ["id", "unmarkable/1"], ["oncebox-enqueued-at", "1798892816251"]]', '2027-01-02 12:26:56.302773+00', false, 'FAIL', 1, 2, 0, NULL, '2027-01-25 16:00:16.41167+00', 'permanent', 'unmarkable/1 is invalid');
INSERT INTO released_0_2_0_postgres.oncebox_queue OVERRIDING SYSTEM VALUE VALUES (6, '\x0fecdceb3de22d3551861737033e5bda353668fc3d7f963376b16c15ebaf9846', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'unreadable/1', 0, 8, 1798892816258, '\x756e7265616461626c65', '\x6e6f204a534f4e', '[["id", "unreadable/1"], ["oncebox-enqueued-at", "1798892816253"]]', '2027-01-02 12:26:56.288731+00', false, 'DEAD', 0, 0, 0, NULL, '2027-01-02 12:27:11.322606+00', 'undecodable', 'cannot decode the record: expected ident at line 1 column 2');
INSERT INTO released_0_2_0_postgres.oncebox_queue OVERRIDING SYSTEM VALUE VALUES (3, '\xc5e560e23295dda209b8128b254811146346c79933f388b21b3c6029f17b93b2', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'marked/1', 0, 3, 1798892816195, '\x6d61726b6564', '\x7b226e616d65223a226d61726b65642f31222c22736372697074223a22686f7374696c65227d', '[["tenant", {"base64": "AP8="}], ["id", "marked/1"], ["oncebox-enqueued-at", "1798892816190"]]', '2027-01-02 12:26:56.199779+00', false, 'DEAD', 1, 0, 0, NULL, '2027-01-02 12:27:11.211078+00', 'permanent', '<!channel> & <@U1>\r\nBcc: eve@example.com\r\n\u{1b}[2J\u{9b}2J <img src=x onerror=alert(1)>');
INSERT INTO released_0_2_0_postgres.oncebox_queue OVERRIDING SYSTEM VALUE VALUES (5, '\xc5e560e23295dda209b8128b254811146346c79933f388b21b3c6029f17b93b2', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'marked/2', 0, 4, 1798892816258, '\x6d61726b6564', '\x7b226e616d65223a226d61726b65642f32222c22736372697074223a22227d', '[["tenant", {"base64": "AP8="}], ["id", "marked/2"], ["oncebox-enqueued-at", "1798892816251"]]', '2027-01-02 12:26:56.279812+00', false, 'RUN', 0, 0, 0, NULL, '2027-01-02 12:26:56.26979+00', NULL, NULL);
INSERT INTO released_0_2_0_postgres.oncebox_queue OVERRIDING SYSTEM VALUE VALUES (7, '\x2c695b6508f2226c7cc0c64e32baab17c904c26b69fa27f2be724aeaf22352c8', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'retrying/2', 0, 9, 1798892816260, '\x7265747279696e67', '\x7b226e616d65223a227265747279696e672f32222c22736372697074223a22227d', '[["tenant", {"base64": "AP8="}], ["id", "retrying/2"], ["oncebox-enqueued-at", "1798892816251"]]', '2027-01-02 12:26:56.294106+00', false, 'RUN', 0, 0, 0, NULL, '2027-01-02 12:26:56.291681+00', NULL, NULL);
INSERT INTO released_0_2_0_postgres.oncebox_queue OVERRIDING SYSTEM VALUE VALUES (8, '\x3049f910cad9e681bb56a7752e84c1087a052b7684672bbea380567fd3235e6d', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'taken/1', 0, 6, 1798892816258, '\x74616b656e', '\x7b226e616d65223a2274616b656e2f31222c22736372697074223a2262726f6b656e227d', '[["tenant", {"base64": "AP8="}], ["id", "taken/1"], ["oncebox-enqueued-at", "1798892816251"]]', '2027-01-02 12:26:56.295494+00', false, 'RUN', 2, 0, 0, 'of a process that died', '2027-01-02 12:26:56.295494+00', NULL, 'taken/1 is broken');
INSERT INTO released_0_2_0_postgres.oncebox_queue OVERRIDING SYSTEM VALUE VALUES (4, '\x2c695b6508f2226c7cc0c64e32baab17c904c26b69fa27f2be724aeaf22352c8', 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'retrying/1', 0, 5, 1798892816258, '\x7265747279696e67', '\x7b226e616d65223a227265747279696e672f31222c22736372697074223a2262726f6b656e227d', '[["tenant", {"base64": "AP8="}], ["id", "retrying/1"], ["oncebox-enqueued-at", "1798892816251"]]', '2027-01-02 12:26:56.275905+00', false, 'RUN', 2, 0, 0, NULL, '2027-01-25 16:00:16.346421+00', NULL, 'retrying/1 is broken');
INSERT INTO released_0_2_0_postgres.oncebox_relay VALUES ('01a2d65e-0cd9-741e-8118-a43b77d0f647', '2027-01-02 12:27:17.081275+00', 0, 0, false);
INSERT INTO released_0_2_0_postgres.oncebox_reminder VALUES ('sinks released_0_2_0_postgres', '2027-01-02 12:36:54.976599+00', 0);
INSERT INTO released_0_2_0_postgres.oncebox_reminder VALUES ('alerts released_0_2_0_postgres', '2027-01-02 12:26:56.987763+00', 1);
INSERT INTO released_0_2_0_postgres.oncebox_reminder VALUES ('subscription released_0_2_0_postgres', '2027-01-02 12:26:54.978679+00', 0);
INSERT INTO released_0_2_0_postgres.oncebox_reminder VALUES ('sinks of the relays', '2027-01-02 12:36:57.632677+00', 0);
INSERT INTO released_0_2_0_postgres.oncebox_scheduled OVERRIDING SYSTEM VALUE VALUES (1, 'released_0_2_0_postgres-steps', '\x6c61746572', '\x7b7d', 'later/1', NULL, NULL, '2999-01-01 00:00:00+00', '2027-01-02 12:26:57.61203+00', NULL, NULL);
INSERT INTO released_0_2_0_postgres.oncebox_schema VALUES ('released_0_2_0_postgres-steps-value', '\x7f2b300f817654e8df7d26c31c2c3c04297055dbf8b8040915da17a8f6ca20cb', 3);
INSERT INTO released_0_2_0_postgres.oncebox_skip OVERRIDING SYSTEM VALUE VALUES (1, 'released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 0, 0, 1, 'seek');
INSERT INTO released_0_2_0_postgres.oncebox_subscription VALUES ('released_0_2_0_postgres', 'released_0_2_0_postgres-steps-released_0_2_0_postgres-retry-1', 'released_0_2_0_postgres-steps', 36500, 2000000050, false, false, 3);
INSERT INTO released_0_2_0_postgres.oncebox_subscription VALUES ('released_0_2_0_postgres', 'released_0_2_0_postgres-steps-released_0_2_0_postgres-retry-0', 'released_0_2_0_postgres-steps', 36500, 2000000050, false, false, 3);
INSERT INTO released_0_2_0_postgres.oncebox_subscription VALUES ('released_0_2_0_postgres', 'released_0_2_0_postgres-steps-released_0_2_0_postgres-dlt', 'released_0_2_0_postgres-steps', 36500, 2000000050, false, false, 3);
INSERT INTO released_0_2_0_postgres.oncebox_subscription VALUES ('released_0_2_0_postgres', 'released_0_2_0_postgres-steps', 'released_0_2_0_postgres-steps', 36500, 2000000050, false, false, 3);
SELECT pg_catalog.setval('released_0_2_0_postgres.effect_seq_seq', 15, true);
SELECT pg_catalog.setval('released_0_2_0_postgres.oncebox_alert_id_seq', 6, true);
SELECT pg_catalog.setval('released_0_2_0_postgres.oncebox_audit_id_seq', 4, true);
SELECT pg_catalog.setval('released_0_2_0_postgres.oncebox_dead_letter_id_seq', 6, true);
SELECT pg_catalog.setval('released_0_2_0_postgres.oncebox_history_id_seq', 24, true);
SELECT pg_catalog.setval('released_0_2_0_postgres.oncebox_loss_id_seq', 1, true);
SELECT pg_catalog.setval('released_0_2_0_postgres.oncebox_outbox_id_seq', 1003, true);
SELECT pg_catalog.setval('released_0_2_0_postgres.oncebox_queue_seq_seq', 9, true);
SELECT pg_catalog.setval('released_0_2_0_postgres.oncebox_scheduled_id_seq', 1, true);
SELECT pg_catalog.setval('released_0_2_0_postgres.oncebox_skip_id_seq', 1, true);
ALTER TABLE ONLY released_0_2_0_postgres.effect
    ADD CONSTRAINT effect_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_alert
    ADD CONSTRAINT oncebox_alert_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_audit
    ADD CONSTRAINT oncebox_audit_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_cdc_mode
    ADD CONSTRAINT oncebox_cdc_mode_pkey PRIMARY KEY (only_row);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_cdc
    ADD CONSTRAINT oncebox_cdc_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_dead_letter
    ADD CONSTRAINT oncebox_dead_letter_consumer_topic_message_id_key UNIQUE (consumer, topic, message_id);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_dead_letter
    ADD CONSTRAINT oncebox_dead_letter_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_history
    ADD CONSTRAINT oncebox_history_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_horizon
    ADD CONSTRAINT oncebox_horizon_pkey PRIMARY KEY (consumer, topic);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_inbox
    ADD CONSTRAINT oncebox_inbox_pkey PRIMARY KEY (consumer, topic, message_id);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_instance
    ADD CONSTRAINT oncebox_instance_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_lane
    ADD CONSTRAINT oncebox_lane_pkey PRIMARY KEY (lane);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_loss
    ADD CONSTRAINT oncebox_loss_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_migration
    ADD CONSTRAINT oncebox_migration_pkey PRIMARY KEY (version);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_outbox_archive
    ADD CONSTRAINT oncebox_outbox_archive_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_outbox
    ADD CONSTRAINT oncebox_outbox_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_partition_owner
    ADD CONSTRAINT oncebox_partition_owner_pkey PRIMARY KEY (consumer, topic, kafka_partition);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_pause
    ADD CONSTRAINT oncebox_pause_pkey PRIMARY KEY (consumer, topic, cause);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_position
    ADD CONSTRAINT oncebox_position_pkey PRIMARY KEY (consumer, topic, kafka_partition);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_publisher
    ADD CONSTRAINT oncebox_publisher_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_queue
    ADD CONSTRAINT oncebox_queue_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_relay
    ADD CONSTRAINT oncebox_relay_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_reminder
    ADD CONSTRAINT oncebox_reminder_pkey PRIMARY KEY (subject);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_scheduled
    ADD CONSTRAINT oncebox_scheduled_message UNIQUE (topic, message_id);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_scheduled
    ADD CONSTRAINT oncebox_scheduled_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_schema
    ADD CONSTRAINT oncebox_schema_pkey PRIMARY KEY (subject, fingerprint);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_skip
    ADD CONSTRAINT oncebox_skip_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_stall
    ADD CONSTRAINT oncebox_stall_pkey PRIMARY KEY (consumer, topic, kind);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_subscription
    ADD CONSTRAINT oncebox_subscription_pkey PRIMARY KEY (consumer, topic);
ALTER TABLE ONLY released_0_2_0_postgres.oncebox_topic
    ADD CONSTRAINT oncebox_topic_pkey PRIMARY KEY (topic);
CREATE INDEX oncebox_alert_undelivered ON released_0_2_0_postgres.oncebox_alert USING btree (due_at) WHERE (delivered_at IS NULL);
CREATE INDEX oncebox_history_key ON released_0_2_0_postgres.oncebox_history USING btree (substr(message_key, 1, 200), id);
CREATE INDEX oncebox_history_message ON released_0_2_0_postgres.oncebox_history USING btree (message_id);
CREATE INDEX oncebox_outbox_refused ON released_0_2_0_postgres.oncebox_outbox USING btree (substr(message_key, 1, 2000)) WHERE (attempts > 0);
CREATE INDEX oncebox_outbox_set_aside ON released_0_2_0_postgres.oncebox_outbox USING btree (set_aside, id) WHERE (((set_aside <> 0) AND (state = 'PENDING'::text)) OR ((set_aside <= 0) AND (state = 'DEAD'::text)));
CREATE INDEX oncebox_queue_heads ON released_0_2_0_postgres.oncebox_queue USING btree (key_id, seq);
CREATE INDEX oncebox_scheduled_due ON released_0_2_0_postgres.oncebox_scheduled USING btree (due_at, id);
CREATE INDEX oncebox_scheduled_refused ON released_0_2_0_postgres.oncebox_scheduled USING btree (retry_at) WHERE (retry_at IS NOT NULL);
REVOKE ALL ON FUNCTION released_0_2_0_postgres.oncebox_to_cdc() FROM PUBLIC;
