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
CREATE FUNCTION released_0_1_0_postgres.oncebox_key_is_held(key bytea) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
BEGIN
    RETURN EXISTS (SELECT FROM oncebox_queue WHERE key_id = key);
END $$;
CREATE FUNCTION released_0_1_0_postgres.oncebox_lane_of(key bytea, id bigint) RETURNS smallint
    LANGUAGE sql IMMUTABLE
    AS $$ SELECT (coalesce(hashtext(encode(key, 'escape')), id) & 63)::smallint $$;
CREATE FUNCTION released_0_1_0_postgres.oncebox_sendable(floor_id bigint, max_bytes bigint, lane_mask bigint, loaded bigint[], left_out_topics text, dead_holds_key boolean, max_rows bigint) RETURNS TABLE(id bigint, lane smallint, attempts integer, size bigint, enqueued_ms bigint, is_copy boolean, topic text, message_id text, event_type text, message_key bytea, payload bytea, headers text)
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
CREATE FUNCTION released_0_1_0_postgres.oncebox_to_cdc() RETURNS trigger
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
CREATE TABLE released_0_1_0_postgres.effect (
    seq bigint NOT NULL,
    what text NOT NULL
);
CREATE SEQUENCE released_0_1_0_postgres.effect_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE released_0_1_0_postgres.effect_seq_seq OWNED BY released_0_1_0_postgres.effect.seq;
CREATE TABLE released_0_1_0_postgres.oncebox_alert (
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
ALTER TABLE released_0_1_0_postgres.oncebox_alert ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME released_0_1_0_postgres.oncebox_alert_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE released_0_1_0_postgres.oncebox_audit (
    id bigint NOT NULL,
    created_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL,
    actor text NOT NULL,
    action text NOT NULL,
    selection text NOT NULL,
    changed bigint DEFAULT 0 NOT NULL
);
ALTER TABLE released_0_1_0_postgres.oncebox_audit ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME released_0_1_0_postgres.oncebox_audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE released_0_1_0_postgres.oncebox_cdc (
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
CREATE TABLE released_0_1_0_postgres.oncebox_cdc_mode (
    only_row boolean DEFAULT true NOT NULL,
    ended_at pg_lsn,
    CONSTRAINT oncebox_cdc_mode_only_row_check CHECK (only_row)
);
CREATE TABLE released_0_1_0_postgres.oncebox_dead_letter (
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
ALTER TABLE released_0_1_0_postgres.oncebox_dead_letter ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME released_0_1_0_postgres.oncebox_dead_letter_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE released_0_1_0_postgres.oncebox_horizon (
    consumer text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    epoch_ms bigint NOT NULL
);
CREATE TABLE released_0_1_0_postgres.oncebox_inbox (
    consumer text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    message_id text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL,
    updated_at timestamp with time zone DEFAULT statement_timestamp() NOT NULL
);
CREATE TABLE released_0_1_0_postgres.oncebox_lane (
    lane smallint NOT NULL,
    relay_id text,
    expires_at timestamp with time zone DEFAULT '2000-01-01 00:00:00+00'::timestamp with time zone NOT NULL
);
CREATE TABLE released_0_1_0_postgres.oncebox_migration (
    version integer NOT NULL
);
CREATE TABLE released_0_1_0_postgres.oncebox_outbox (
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
    CONSTRAINT oncebox_message_id_has_1_to_255_bytes CHECK (((octet_length(message_id) >= 1) AND (octet_length(message_id) <= 255)))
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_cost_delay='0', vacuum_truncate='false');
CREATE TABLE released_0_1_0_postgres.oncebox_outbox_archive (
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
ALTER TABLE ONLY released_0_1_0_postgres.oncebox_outbox_archive ALTER COLUMN payload SET STORAGE EXTERNAL;
ALTER TABLE released_0_1_0_postgres.oncebox_outbox ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME released_0_1_0_postgres.oncebox_outbox_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE released_0_1_0_postgres.oncebox_partition_owner (
    consumer text NOT NULL,
    topic text NOT NULL,
    kafka_partition integer NOT NULL,
    instance text NOT NULL,
    assignment bigint NOT NULL
);
CREATE TABLE released_0_1_0_postgres.oncebox_queue (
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
ALTER TABLE released_0_1_0_postgres.oncebox_queue ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME released_0_1_0_postgres.oncebox_queue_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE released_0_1_0_postgres.oncebox_relay (
    id text NOT NULL COLLATE pg_catalog."C",
    expires_at timestamp with time zone NOT NULL,
    in_flight integer NOT NULL,
    published bigint NOT NULL,
    stalled boolean NOT NULL
);
CREATE TABLE released_0_1_0_postgres.oncebox_reminder (
    subject text NOT NULL,
    due_at timestamp with time zone NOT NULL,
    streak integer NOT NULL
);
CREATE TABLE released_0_1_0_postgres.oncebox_schema (
    subject text NOT NULL,
    fingerprint bytea NOT NULL,
    schema_id bigint NOT NULL
);
CREATE TABLE released_0_1_0_postgres.oncebox_subscription (
    consumer text NOT NULL COLLATE pg_catalog."C",
    topic text NOT NULL COLLATE pg_catalog."C",
    source text NOT NULL COLLATE pg_catalog."C",
    retention_days integer NOT NULL,
    longest_wait_ms bigint NOT NULL
);
CREATE TABLE released_0_1_0_postgres.oncebox_topic (
    topic text NOT NULL,
    partitions integer NOT NULL
);
ALTER TABLE ONLY released_0_1_0_postgres.effect ALTER COLUMN seq SET DEFAULT nextval('released_0_1_0_postgres.effect_seq_seq'::regclass);
INSERT INTO released_0_1_0_postgres.effect VALUES (1, 'done/1');
INSERT INTO released_0_1_0_postgres.effect VALUES (3, 'discarded/1 FAIL: discarded/1 is invalid');
INSERT INTO released_0_1_0_postgres.effect VALUES (5, 'erased/1 FAIL: erased/1 is invalid');
INSERT INTO released_0_1_0_postgres.effect VALUES (7, 'marked/1 FAIL: <!channel> & <@U1>\r\nBcc: eve@example.com\r\n\u{1b}[2J\u{9b}2J <img src=x onerror=alert(1)>');
INSERT INTO released_0_1_0_postgres.effect VALUES (14, '? FAIL: cannot decode the record: expected ident at line 1 column 2');
INSERT INTO released_0_1_0_postgres.oncebox_alert OVERRIDING SYSTEM VALUE VALUES (1, 'dead-letter', 'released_0_1_0_postgres', 'released_0_1_0_postgres-steps', 'discarded/1', '\x646973636172646564', 1, 'discarded/1 is invalid', '', '2026-12-26 19:10:02.872528+00', '2026-12-26 19:10:38.313493+00', '2026-12-26 19:10:03.35523+00');
INSERT INTO released_0_1_0_postgres.oncebox_alert OVERRIDING SYSTEM VALUE VALUES (3, 'dead-letter', 'released_0_1_0_postgres', 'released_0_1_0_postgres-steps', 'marked/1', '\x6d61726b6564', 3, '<!channel> & <@U1>\r\nBcc: eve@example.com\r\n\u{1b}[2J\u{9b}2J <img src=x onerror=alert(1)>', '', '2026-12-26 19:10:03.100154+00', '2026-12-26 19:10:38.313493+00', '2026-12-26 19:10:03.35523+00');
INSERT INTO released_0_1_0_postgres.oncebox_alert OVERRIDING SYSTEM VALUE VALUES (2, 'dead-letter', 'released_0_1_0_postgres', 'released_0_1_0_postgres-steps', 'erased/1', NULL, 2, 'erased', '', '2026-12-26 19:10:02.991441+00', '2026-12-26 19:10:38.313493+00', '2026-12-26 19:10:03.35523+00');
INSERT INTO released_0_1_0_postgres.oncebox_alert OVERRIDING SYSTEM VALUE VALUES (5, 'unmarked-dead-letter', 'released_0_1_0_postgres', 'released_0_1_0_postgres-steps', 'unreadable/1', '\x756e7265616461626c65', 5, 'cannot decode the record: expected ident at line 1 column 2 (not marked: the event cannot be read)', '', '2026-12-26 19:10:03.358949+00', '2026-12-26 19:10:39.366004+00', NULL);
INSERT INTO released_0_1_0_postgres.oncebox_audit OVERRIDING SYSTEM VALUE VALUES (1, '2026-12-26 19:10:04.444486+00', 'operator@example', 'dead-letters discard', 'message-id=discarded/1', 1);
INSERT INTO released_0_1_0_postgres.oncebox_audit OVERRIDING SYSTEM VALUE VALUES (2, '2026-12-26 19:10:04.553759+00', 'operator@example', 'forget', 'key-sha256=1dd9fb612aac31eccdb1690a1ce14107cc79e9c70e2fc1485bf238b026c4f8dc', 4);
INSERT INTO released_0_1_0_postgres.oncebox_audit OVERRIDING SYSTEM VALUE VALUES (3, '2026-12-26 19:10:04.668832+00', 'operator@example', 'outbox replay', 'message-id=done/1', 1);
INSERT INTO released_0_1_0_postgres.oncebox_dead_letter OVERRIDING SYSTEM VALUE VALUES (3, 'released_0_1_0_postgres', 'released_0_1_0_postgres-steps', 'marked/1', 0, 3, 1798312203033, '\x6d61726b6564', '\x7b226e616d65223a226d61726b65642f31222c22736372697074223a22686f7374696c65227d', '[["tenant", {"base64": "AP8="}], ["id", "marked/1"], ["oncebox-enqueued-at", "1798312203026"]]', 'permanent', '<!channel> & <@U1>\r\nBcc: eve@example.com\r\n\u{1b}[2J\u{9b}2J <img src=x onerror=alert(1)>', 1, true, NULL, '<!channel> & …: … <img src=x …', '\x71bb6227883120b634c8a90bd8ba0c441932501487aff6eda1e9746fdafd2cdd', 3, false, '2026-12-26 19:10:03.096031+00');
INSERT INTO released_0_1_0_postgres.oncebox_dead_letter OVERRIDING SYSTEM VALUE VALUES (5, 'released_0_1_0_postgres', 'released_0_1_0_postgres-steps', 'unreadable/1', 0, 9, 1798312203158, '\x756e7265616461626c65', '\x6e6f204a534f4e', '[["id", "unreadable/1"], ["oncebox-enqueued-at", "1798312203144"]]', 'undecodable', 'cannot decode the record: expected ident at line 1 column 2', 0, false, 'the event cannot be read', 'cannot decode the record: expected ident at line … column …', '\x265cd2cbebf34ebcde5bff927140b22448e33d69919484ed830ebe989e31f5cc', 8, false, '2026-12-26 19:10:03.354188+00');
INSERT INTO released_0_1_0_postgres.oncebox_dead_letter OVERRIDING SYSTEM VALUE VALUES (2, 'released_0_1_0_postgres', 'released_0_1_0_postgres-steps', 'erased/1', 0, 2, 1798312202915, NULL, NULL, '[]', 'permanent', 'erased', 1, true, NULL, 'erased', '\x0000000000000000000000000000000000000000000000000000000000000000', NULL, true, '2026-12-26 19:10:02.990217+00');
INSERT INTO released_0_1_0_postgres.oncebox_horizon VALUES ('released_0_1_0_postgres', 'released_0_1_0_postgres-steps', 1600000000000);
INSERT INTO released_0_1_0_postgres.oncebox_inbox VALUES ('released_0_1_0_postgres', 'released_0_1_0_postgres-steps', 'done/1', 'DONE', '2026-12-26 19:10:02.744213+00');
INSERT INTO released_0_1_0_postgres.oncebox_inbox VALUES ('released_0_1_0_postgres', 'released_0_1_0_postgres-steps', 'erased/1', 'DEAD', '2026-12-26 19:10:02.982921+00');
INSERT INTO released_0_1_0_postgres.oncebox_inbox VALUES ('released_0_1_0_postgres', 'released_0_1_0_postgres-steps', 'marked/1', 'DEAD', '2026-12-26 19:10:03.093487+00');
INSERT INTO released_0_1_0_postgres.oncebox_inbox VALUES ('released_0_1_0_postgres', 'released_0_1_0_postgres-steps', 'marked/2', 'QUEUED', '2026-12-26 19:10:03.166179+00');
INSERT INTO released_0_1_0_postgres.oncebox_inbox VALUES ('released_0_1_0_postgres', 'released_0_1_0_postgres-steps', 'retrying/1', 'QUEUED', '2026-12-26 19:10:03.176606+00');
INSERT INTO released_0_1_0_postgres.oncebox_inbox VALUES ('released_0_1_0_postgres', 'released_0_1_0_postgres-steps', 'retrying/2', 'QUEUED', '2026-12-26 19:10:03.205814+00');
INSERT INTO released_0_1_0_postgres.oncebox_inbox VALUES ('released_0_1_0_postgres', 'released_0_1_0_postgres-steps', 'unmarkable/1', 'QUEUED', '2026-12-26 19:10:03.212498+00');
INSERT INTO released_0_1_0_postgres.oncebox_inbox VALUES ('released_0_1_0_postgres', 'released_0_1_0_postgres-steps', 'taken/1', 'QUEUED', '2026-12-26 19:10:03.214371+00');
INSERT INTO released_0_1_0_postgres.oncebox_inbox VALUES ('released_0_1_0_postgres', 'released_0_1_0_postgres-steps', 'unreadable/1', 'DEAD', '2026-12-26 19:10:03.340575+00');
INSERT INTO released_0_1_0_postgres.oncebox_inbox VALUES ('released_0_1_0_postgres', 'released_0_1_0_postgres-steps', 'discarded/1', 'DISCARDED', '2026-12-26 19:10:04.427436+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (0, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (1, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (2, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (3, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (4, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (5, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (6, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (7, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (8, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (9, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (10, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (11, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (12, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (13, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (14, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (15, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (16, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (17, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (18, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (19, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (20, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (21, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (22, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (23, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (24, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (25, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (26, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (27, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (28, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (29, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (30, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (31, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (32, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (33, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (34, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (35, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (36, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (37, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (38, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (39, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (40, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (41, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (42, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (43, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (44, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (45, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (46, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (47, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (48, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (49, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (50, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (51, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (52, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (53, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (54, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (55, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (56, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (57, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (58, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (59, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (60, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (61, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (62, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_lane VALUES (63, '01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00');
INSERT INTO released_0_1_0_postgres.oncebox_migration VALUES (1);
INSERT INTO released_0_1_0_postgres.oncebox_outbox OVERRIDING SYSTEM VALUE VALUES (1001, 'released_0_1_0_postgres-steps', '\x64656164', '\x7b226e616d65223a22646561642f32222c22736372697074223a22227d', 'dead/2', NULL, '[["tenant", {"base64": "AP8="}]]', '2026-12-26 19:10:04.813382+00', 'PENDING', 0, NULL, NULL, NULL);
INSERT INTO released_0_1_0_postgres.oncebox_outbox OVERRIDING SYSTEM VALUE VALUES (1003, 'released_0_1_0_postgres-steps', '\x70656e64696e67', '\x7b226e616d65223a2270656e64696e672f31222c22736372697074223a22227d', 'pending/1', NULL, '[["tenant", {"base64": "AP8="}]]', '2026-12-26 19:10:04.813382+00', 'PENDING', 0, NULL, NULL, NULL);
INSERT INTO released_0_1_0_postgres.oncebox_outbox OVERRIDING SYSTEM VALUE VALUES (1000, 'released_0_1_0_postgres-steps', '\x64656164', '\x7b226e616d65223a22646561642f31222c22736372697074223a22227d', 'dead/1', NULL, '[["tenant", {"base64": "AP8="}]]', '2026-12-26 19:10:04.813382+00', 'DEAD', 3, NULL, 'too large', NULL);
INSERT INTO released_0_1_0_postgres.oncebox_outbox OVERRIDING SYSTEM VALUE VALUES (1002, 'released_0_1_0_postgres-steps', '\x72656675736564', '\x7b226e616d65223a22726566757365642f31222c22736372697074223a22227d', 'refused/1', NULL, '[["tenant", {"base64": "AP8="}]]', '2026-12-26 19:10:04.813382+00', 'PENDING', 1, '2026-12-26 19:10:04.813382+00', 'too large', NULL);
INSERT INTO released_0_1_0_postgres.oncebox_outbox_archive VALUES (1, 'released_0_1_0_postgres-steps', '\x646f6e65', '\x7b226e616d65223a22646f6e652f31222c22736372697074223a22227d', 'done/1', NULL, '[["tenant", {"base64": "AP8="}]]', '2026-12-26 19:10:02.184019+00', 0, '2026-12-26 19:10:02.462855+00', 0, 0, false, false);
INSERT INTO released_0_1_0_postgres.oncebox_outbox_archive VALUES (2, 'released_0_1_0_postgres-steps', '\x646973636172646564', '\x7b226e616d65223a226469736361726465642f31222c22736372697074223a227065726d616e656e74227d', 'discarded/1', NULL, '[["tenant", {"base64": "AP8="}]]', '2026-12-26 19:10:02.184019+00', 0, '2026-12-26 19:10:02.462855+00', 0, 1, false, false);
INSERT INTO released_0_1_0_postgres.oncebox_outbox_archive VALUES (3, 'released_0_1_0_postgres-steps-released_0_1_0_postgres-dlt', '\x646973636172646564', '\x7b226e616d65223a226469736361726465642f31222c22736372697074223a227065726d616e656e74227d', 'discarded/1', NULL, '[["tenant", {"base64": "AP8="}], ["id", "discarded/1"], ["oncebox-enqueued-at", "1798312202185"], ["retry_topic-attempts", {"base64": "AAAAAg=="}], ["retry_topic-backoff-timestamp", {"base64": "AaKzwpIZ"}], ["retry_topic-original-timestamp", {"base64": "AaKzwpBc"}], ["kafka_dlt-original-consumer-group", "released_0_1_0_postgres"], ["kafka_original-topic", "released_0_1_0_postgres-steps"], ["kafka_original-partition", {"base64": "AAAAAA=="}], ["kafka_original-offset", {"base64": "AAAAAAAAAAE="}], ["kafka_original-timestamp", {"base64": "AAABorPCkFw="}], ["kafka_exception-fqcn", "oncebox.permanent"], ["kafka_exception-message", "discarded/1 is invalid"], ["kafka_dlt-original-topic", "released_0_1_0_postgres-steps"], ["kafka_dlt-original-partition", {"base64": "AAAAAA=="}], ["kafka_dlt-original-offset", {"base64": "AAAAAAAAAAE="}], ["kafka_dlt-original-timestamp", {"base64": "AAABorPCkFw="}], ["kafka_dlt-exception-fqcn", "oncebox.permanent"], ["kafka_dlt-exception-message", "discarded/1 is invalid"]]', '2026-12-26 19:10:02.797843+00', 0, '2026-12-26 19:10:02.871306+00', 0, 0, true, false);
INSERT INTO released_0_1_0_postgres.oncebox_outbox_archive VALUES (6, 'released_0_1_0_postgres-steps', '\x6d61726b6564', '\x7b226e616d65223a226d61726b65642f31222c22736372697074223a22686f7374696c65227d', 'marked/1', NULL, '[["tenant", {"base64": "AP8="}]]', '2026-12-26 19:10:03.025344+00', 0, '2026-12-26 19:10:03.093791+00', 0, 3, false, false);
INSERT INTO released_0_1_0_postgres.oncebox_outbox_archive VALUES (7, 'released_0_1_0_postgres-steps-released_0_1_0_postgres-dlt', '\x6d61726b6564', '\x7b226e616d65223a226d61726b65642f31222c22736372697074223a22686f7374696c65227d', 'marked/1', NULL, '[["tenant", {"base64": "AP8="}], ["id", "marked/1"], ["oncebox-enqueued-at", "1798312203026"], ["retry_topic-attempts", {"base64": "AAAAAg=="}], ["retry_topic-backoff-timestamp", {"base64": "AaKzwpMr"}], ["retry_topic-original-timestamp", {"base64": "AaKzwpMZ"}], ["kafka_dlt-original-consumer-group", "released_0_1_0_postgres"], ["kafka_original-topic", "released_0_1_0_postgres-steps"], ["kafka_original-partition", {"base64": "AAAAAA=="}], ["kafka_original-offset", {"base64": "AAAAAAAAAAM="}], ["kafka_original-timestamp", {"base64": "AAABorPCkxk="}], ["kafka_exception-fqcn", "oncebox.permanent"], ["kafka_exception-message", "<!channel> & <@U1>\\r\\nBcc: eve@example.com\\r\\n\\u{1b}[2J\\u{9b}2J <img src=x onerror=alert(1)>"], ["kafka_dlt-original-topic", "released_0_1_0_postgres-steps"], ["kafka_dlt-original-partition", {"base64": "AAAAAA=="}], ["kafka_dlt-original-offset", {"base64": "AAAAAAAAAAM="}], ["kafka_dlt-original-timestamp", {"base64": "AAABorPCkxk="}], ["kafka_dlt-exception-fqcn", "oncebox.permanent"], ["kafka_dlt-exception-message", "<!channel> & <@U1>\\r\\nBcc: eve@example.com\\r\\n\\u{1b}[2J\\u{9b}2J <img src=x onerror=alert(1)>"]]', '2026-12-26 19:10:03.06154+00', 0, '2026-12-26 19:10:03.093791+00', 0, 2, true, false);
INSERT INTO released_0_1_0_postgres.oncebox_outbox_archive VALUES (8, 'released_0_1_0_postgres-steps', '\x6d61726b6564', '\x7b226e616d65223a226d61726b65642f32222c22736372697074223a22227d', 'marked/2', NULL, '[["tenant", {"base64": "AP8="}]]', '2026-12-26 19:10:03.139232+00', 0, '2026-12-26 19:10:03.207245+00', 0, 4, false, false);
INSERT INTO released_0_1_0_postgres.oncebox_outbox_archive VALUES (9, 'released_0_1_0_postgres-steps', '\x7265747279696e67', '\x7b226e616d65223a227265747279696e672f31222c22736372697074223a2262726f6b656e227d', 'retrying/1', NULL, '[["tenant", {"base64": "AP8="}]]', '2026-12-26 19:10:03.139232+00', 0, '2026-12-26 19:10:03.207245+00', 0, 5, false, false);
INSERT INTO released_0_1_0_postgres.oncebox_outbox_archive VALUES (10, 'released_0_1_0_postgres-steps', '\x7265747279696e67', '\x7b226e616d65223a227265747279696e672f32222c22736372697074223a22227d', 'retrying/2', NULL, '[["tenant", {"base64": "AP8="}]]', '2026-12-26 19:10:03.139232+00', 0, '2026-12-26 19:10:03.207245+00', 0, 8, false, false);
INSERT INTO released_0_1_0_postgres.oncebox_outbox_archive VALUES (11, 'released_0_1_0_postgres-steps', '\x74616b656e', '\x7b226e616d65223a2274616b656e2f31222c22736372697074223a2262726f6b656e227d', 'taken/1', NULL, '[["tenant", {"base64": "AP8="}]]', '2026-12-26 19:10:03.139232+00', 0, '2026-12-26 19:10:03.207245+00', 0, 6, false, false);
INSERT INTO released_0_1_0_postgres.oncebox_outbox_archive VALUES (12, 'released_0_1_0_postgres-steps', '\x756e6d61726b61626c65', '\x7b226e616d65223a22756e6d61726b61626c652f31222c22736372697074223a22756e6d61726b61626c65227d', 'unmarkable/1', NULL, '[["tenant", {"base64": "AP8="}]]', '2026-12-26 19:10:03.139232+00', 0, '2026-12-26 19:10:03.207245+00', 0, 7, false, false);
INSERT INTO released_0_1_0_postgres.oncebox_outbox_archive VALUES (13, 'released_0_1_0_postgres-steps', '\x756e7265616461626c65', '\x6e6f204a534f4e', 'unreadable/1', NULL, NULL, '2026-12-26 19:10:03.14337+00', 0, '2026-12-26 19:10:03.207245+00', 0, 9, false, false);
INSERT INTO released_0_1_0_postgres.oncebox_outbox_archive VALUES (14, 'released_0_1_0_postgres-steps-released_0_1_0_postgres-retry-0', '\x7265747279696e67', '\x7b226e616d65223a227265747279696e672f31222c22736372697074223a2262726f6b656e227d', 'retrying/1', NULL, '[["tenant", {"base64": "AP8="}], ["id", "retrying/1"], ["oncebox-enqueued-at", "1798312203140"], ["retry_topic-attempts", {"base64": "AAAAAg=="}], ["retry_topic-backoff-timestamp", {"base64": "AaKzwpPb"}], ["retry_topic-original-timestamp", {"base64": "AaKzwpOH"}], ["kafka_dlt-original-consumer-group", "released_0_1_0_postgres"], ["kafka_original-topic", "released_0_1_0_postgres-steps"], ["kafka_original-partition", {"base64": "AAAAAA=="}], ["kafka_original-offset", {"base64": "AAAAAAAAAAU="}], ["kafka_original-timestamp", {"base64": "AAABorPCk4c="}], ["kafka_exception-fqcn", "oncebox.retry"], ["kafka_exception-message", "retrying/1 is broken"]]', '2026-12-26 19:10:03.185221+00', 0, '2026-12-26 19:10:03.268382+00', 0, 0, true, false);
INSERT INTO released_0_1_0_postgres.oncebox_outbox_archive VALUES (4, 'released_0_1_0_postgres-steps', NULL, NULL, 'erased/1', NULL, NULL, '2026-12-26 19:10:02.908041+00', 0, '2026-12-26 19:10:02.98151+00', 0, 2, false, true);
INSERT INTO released_0_1_0_postgres.oncebox_outbox_archive VALUES (5, 'released_0_1_0_postgres-steps-released_0_1_0_postgres-dlt', NULL, NULL, 'erased/1', NULL, NULL, '2026-12-26 19:10:02.948334+00', 0, '2026-12-26 19:10:02.98151+00', 0, 1, true, true);
INSERT INTO released_0_1_0_postgres.oncebox_outbox_archive VALUES (15, 'released_0_1_0_postgres-steps-released_0_1_0_postgres-dlt', '\x756e6d61726b61626c65', '\x7b226e616d65223a22756e6d61726b61626c652f31222c22736372697074223a22756e6d61726b61626c65227d', 'unmarkable/1', NULL, '[["tenant", {"base64": "AP8="}], ["id", "unmarkable/1"], ["oncebox-enqueued-at", "1798312203140"], ["retry_topic-attempts", {"base64": "AAAAAg=="}], ["retry_topic-backoff-timestamp", {"base64": "AaKzwpPL"}], ["retry_topic-original-timestamp", {"base64": "AaKzwpOH"}], ["kafka_dlt-original-consumer-group", "released_0_1_0_postgres"], ["kafka_original-topic", "released_0_1_0_postgres-steps"], ["kafka_original-partition", {"base64": "AAAAAA=="}], ["kafka_original-offset", {"base64": "AAAAAAAAAAc="}], ["kafka_original-timestamp", {"base64": "AAABorPCk4c="}], ["kafka_exception-fqcn", "oncebox.permanent"], ["kafka_exception-message", "unmarkable/1 is invalid"], ["kafka_dlt-original-topic", "released_0_1_0_postgres-steps"], ["kafka_dlt-original-partition", {"base64": "AAAAAA=="}], ["kafka_dlt-original-offset", {"base64": "AAAAAAAAAAc="}], ["kafka_dlt-original-timestamp", {"base64": "AAABorPCk4c="}], ["kafka_dlt-exception-fqcn", "oncebox.permanent"], ["kafka_dlt-exception-message", "unmarkable/1 is invalid"]]', '2026-12-26 19:10:03.221103+00', 0, '2026-12-26 19:10:03.268382+00', 0, 3, true, false);
INSERT INTO released_0_1_0_postgres.oncebox_outbox_archive VALUES (16, 'released_0_1_0_postgres-steps-released_0_1_0_postgres-dlt', '\x756e7265616461626c65', '\x6e6f204a534f4e', 'unreadable/1', NULL, '[["id", "unreadable/1"], ["oncebox-enqueued-at", "1798312203144"], ["retry_topic-attempts", {"base64": "AAAAAQ=="}], ["retry_topic-backoff-timestamp", {"base64": "AaKzwpPK"}], ["retry_topic-original-timestamp", {"base64": "AaKzwpOW"}], ["kafka_dlt-original-consumer-group", "released_0_1_0_postgres"], ["kafka_original-topic", "released_0_1_0_postgres-steps"], ["kafka_original-partition", {"base64": "AAAAAA=="}], ["kafka_original-offset", {"base64": "AAAAAAAAAAk="}], ["kafka_original-timestamp", {"base64": "AAABorPCk5Y="}], ["kafka_exception-fqcn", "oncebox.undecodable"], ["kafka_exception-message", "cannot decode the record: expected ident at line 1 column 2"], ["kafka_dlt-original-topic", "released_0_1_0_postgres-steps"], ["kafka_dlt-original-partition", {"base64": "AAAAAA=="}], ["kafka_dlt-original-offset", {"base64": "AAAAAAAAAAk="}], ["kafka_dlt-original-timestamp", {"base64": "AAABorPCk5Y="}], ["kafka_dlt-exception-fqcn", "oncebox.undecodable"], ["kafka_dlt-exception-message", "cannot decode the record: expected ident at line 1 column 2"]]', '2026-12-26 19:10:03.232164+00', 0, '2026-12-26 19:10:03.338941+00', 0, 4, true, false);
INSERT INTO released_0_1_0_postgres.oncebox_outbox_archive VALUES (17, 'released_0_1_0_postgres-steps-released_0_1_0_postgres-retry-0', '\x74616b656e', '\x7b226e616d65223a2274616b656e2f31222c22736372697074223a2262726f6b656e227d', 'taken/1', NULL, '[["tenant", {"base64": "AP8="}], ["id", "taken/1"], ["oncebox-enqueued-at", "1798312203140"], ["retry_topic-attempts", {"base64": "AAAAAg=="}], ["retry_topic-backoff-timestamp", {"base64": "AaKzwpQA"}], ["retry_topic-original-timestamp", {"base64": "AaKzwpOH"}], ["kafka_dlt-original-consumer-group", "released_0_1_0_postgres"], ["kafka_original-topic", "released_0_1_0_postgres-steps"], ["kafka_original-partition", {"base64": "AAAAAA=="}], ["kafka_original-offset", {"base64": "AAAAAAAAAAY="}], ["kafka_original-timestamp", {"base64": "AAABorPCk4c="}], ["kafka_exception-fqcn", "oncebox.retry"], ["kafka_exception-message", "taken/1 is broken"]]', '2026-12-26 19:10:03.233434+00', 0, '2026-12-26 19:10:03.338941+00', 0, 1, true, false);
INSERT INTO released_0_1_0_postgres.oncebox_outbox_archive VALUES (18, 'released_0_1_0_postgres-steps-released_0_1_0_postgres-retry-1', '\x7265747279696e67', '\x7b226e616d65223a227265747279696e672f31222c22736372697074223a2262726f6b656e227d', 'retrying/1', NULL, '[["tenant", {"base64": "AP8="}], ["id", "retrying/1"], ["oncebox-enqueued-at", "1798312203140"], ["retry_topic-attempts", {"base64": "AAAAAw=="}], ["retry_topic-backoff-timestamp", {"base64": "AaMq+Cf4"}], ["retry_topic-original-timestamp", {"base64": "AaKzwpOH"}], ["kafka_dlt-original-consumer-group", "released_0_1_0_postgres"], ["kafka_original-topic", "released_0_1_0_postgres-steps"], ["kafka_original-partition", {"base64": "AAAAAA=="}], ["kafka_original-offset", {"base64": "AAAAAAAAAAU="}], ["kafka_original-timestamp", {"base64": "AAABorPCk4c="}], ["kafka_exception-fqcn", "oncebox.retry"], ["kafka_exception-message", "retrying/1 is broken"]]', '2026-12-26 19:10:03.263033+00', 0, '2026-12-26 19:10:03.338941+00', 0, 0, true, false);
INSERT INTO released_0_1_0_postgres.oncebox_outbox_archive VALUES (19, 'released_0_1_0_postgres-steps-released_0_1_0_postgres-retry-1', '\x74616b656e', '\x7b226e616d65223a2274616b656e2f31222c22736372697074223a2262726f6b656e227d', 'taken/1', NULL, '[["tenant", {"base64": "AP8="}], ["id", "taken/1"], ["oncebox-enqueued-at", "1798312203140"], ["retry_topic-attempts", {"base64": "AAAAAw=="}], ["retry_topic-backoff-timestamp", {"base64": "AaMq+Chg"}], ["retry_topic-original-timestamp", {"base64": "AaKzwpOH"}], ["kafka_dlt-original-consumer-group", "released_0_1_0_postgres"], ["kafka_original-topic", "released_0_1_0_postgres-steps"], ["kafka_original-partition", {"base64": "AAAAAA=="}], ["kafka_original-offset", {"base64": "AAAAAAAAAAY="}], ["kafka_original-timestamp", {"base64": "AAABorPCk4c="}], ["kafka_exception-fqcn", "oncebox.retry"], ["kafka_exception-message", "taken/1 is broken"]]', '2026-12-26 19:10:03.369395+00', 0, '2026-12-26 19:10:03.444448+00', 0, 1, true, false);
INSERT INTO released_0_1_0_postgres.oncebox_outbox_archive VALUES (20, 'released_0_1_0_postgres-steps', '\x646f6e65', '\x7b226e616d65223a22646f6e652f31222c22736372697074223a22227d', 'done/1', NULL, '[["tenant", {"base64": "AP8="}]]', '2026-12-26 19:10:04.667972+00', 0, '2026-12-26 19:10:04.751549+00', 0, 10, true, false);
INSERT INTO released_0_1_0_postgres.oncebox_partition_owner VALUES ('released_0_1_0_postgres', 'released_0_1_0_postgres-steps', 0, '01a2b3c2-8ffe-7441-a6cf-324a4e471325', 1);
INSERT INTO released_0_1_0_postgres.oncebox_queue OVERRIDING SYSTEM VALUE VALUES (7, '\x378394ce4f99f3ec9aee59eb4065bb280314034b796c7d2054da406a5015d33a', 'released_0_1_0_postgres', 'released_0_1_0_postgres-steps', 'unmarkable/1', 0, 7, 1798312203143, '\x756e6d61726b61626c65', '\x7b226e616d65223a22756e6d61726b61626c652f31222c22736372697074223a22756e6d61726b61626c65227d', '[["tenant", {"base64": "AP8="}], ["id", "unmarkable/1"], ["oncebox-enqueued-at", "1798312203140"]]', '2026-12-26 19:10:03.216011+00', false, 'FAIL', 1, 2, 0, NULL, '2027-01-18 22:43:23.380747+00', 'permanent', 'unmarkable/1 is invalid');
INSERT INTO released_0_1_0_postgres.oncebox_queue OVERRIDING SYSTEM VALUE VALUES (3, '\x71bb6227883120b634c8a90bd8ba0c441932501487aff6eda1e9746fdafd2cdd', 'released_0_1_0_postgres', 'released_0_1_0_postgres-steps', 'marked/1', 0, 3, 1798312203033, '\x6d61726b6564', '\x7b226e616d65223a226d61726b65642f31222c22736372697074223a22686f7374696c65227d', '[["tenant", {"base64": "AP8="}], ["id", "marked/1"], ["oncebox-enqueued-at", "1798312203026"]]', '2026-12-26 19:10:03.060109+00', false, 'DEAD', 1, 0, 0, NULL, '2026-12-26 19:10:18.087538+00', 'permanent', '<!channel> & <@U1>\r\nBcc: eve@example.com\r\n\u{1b}[2J\u{9b}2J <img src=x onerror=alert(1)>');
INSERT INTO released_0_1_0_postgres.oncebox_queue OVERRIDING SYSTEM VALUE VALUES (5, '\x71bb6227883120b634c8a90bd8ba0c441932501487aff6eda1e9746fdafd2cdd', 'released_0_1_0_postgres', 'released_0_1_0_postgres-steps', 'marked/2', 0, 4, 1798312203143, '\x6d61726b6564', '\x7b226e616d65223a226d61726b65642f32222c22736372697074223a22227d', '[["tenant", {"base64": "AP8="}], ["id", "marked/2"], ["oncebox-enqueued-at", "1798312203140"]]', '2026-12-26 19:10:03.178064+00', false, 'RUN', 0, 0, 0, NULL, '2026-12-26 19:10:03.160463+00', NULL, NULL);
INSERT INTO released_0_1_0_postgres.oncebox_queue OVERRIDING SYSTEM VALUE VALUES (6, '\xdfce46c35e3e5bd0248a1aaebd6130137f9da44088b22e8f7dd322e5d7327bbf', 'released_0_1_0_postgres', 'released_0_1_0_postgres-steps', 'retrying/2', 0, 8, 1798312203150, '\x7265747279696e67', '\x7b226e616d65223a227265747279696e672f32222c22736372697074223a22227d', '[["tenant", {"base64": "AP8="}], ["id", "retrying/2"], ["oncebox-enqueued-at", "1798312203140"]]', '2026-12-26 19:10:03.209373+00', false, 'RUN', 0, 0, 0, NULL, '2026-12-26 19:10:03.203494+00', NULL, NULL);
INSERT INTO released_0_1_0_postgres.oncebox_queue OVERRIDING SYSTEM VALUE VALUES (9, '\xbd752bf2828a7e34a9fbee9718ba2ea810283ab17b0327d715b2eaa80ec7e215', 'released_0_1_0_postgres', 'released_0_1_0_postgres-steps', 'taken/1', 0, 6, 1798312203143, '\x74616b656e', '\x7b226e616d65223a2274616b656e2f31222c22736372697074223a2262726f6b656e227d', '[["tenant", {"base64": "AP8="}], ["id", "taken/1"], ["oncebox-enqueued-at", "1798312203140"]]', '2026-12-26 19:10:03.218732+00', false, 'RUN', 2, 0, 0, 'of a process that died', '2026-12-26 19:10:03.218732+00', NULL, 'taken/1 is broken');
INSERT INTO released_0_1_0_postgres.oncebox_queue OVERRIDING SYSTEM VALUE VALUES (4, '\xdfce46c35e3e5bd0248a1aaebd6130137f9da44088b22e8f7dd322e5d7327bbf', 'released_0_1_0_postgres', 'released_0_1_0_postgres-steps', 'retrying/1', 0, 5, 1798312203143, '\x7265747279696e67', '\x7b226e616d65223a227265747279696e672f31222c22736372697074223a2262726f6b656e227d', '[["tenant", {"base64": "AP8="}], ["id", "retrying/1"], ["oncebox-enqueued-at", "1798312203140"]]', '2026-12-26 19:10:03.177325+00', false, 'RUN', 2, 0, 0, NULL, '2027-01-18 22:43:23.255034+00', NULL, 'retrying/1 is broken');
INSERT INTO released_0_1_0_postgres.oncebox_queue OVERRIDING SYSTEM VALUE VALUES (8, '\x265cd2cbebf34ebcde5bff927140b22448e33d69919484ed830ebe989e31f5cc', 'released_0_1_0_postgres', 'released_0_1_0_postgres-steps', 'unreadable/1', 0, 9, 1798312203158, '\x756e7265616461626c65', '\x6e6f204a534f4e', '[["id", "unreadable/1"], ["oncebox-enqueued-at", "1798312203144"]]', '2026-12-26 19:10:03.217423+00', false, 'DEAD', 0, 0, 0, NULL, '2026-12-26 19:10:18.314304+00', 'undecodable', 'cannot decode the record: expected ident at line 1 column 2');
INSERT INTO released_0_1_0_postgres.oncebox_relay VALUES ('01a2b3c2-8ffb-7370-afd8-a2ccebacc490', '2026-12-26 19:10:14.313088+00', 0, 19, false);
INSERT INTO released_0_1_0_postgres.oncebox_reminder VALUES ('subscription released_0_1_0_postgres', '2026-12-26 19:10:02.181293+00', 0);
INSERT INTO released_0_1_0_postgres.oncebox_reminder VALUES ('sinks released_0_1_0_postgres', '2026-12-26 19:20:02.275943+00', 0);
INSERT INTO released_0_1_0_postgres.oncebox_reminder VALUES ('sinks of the relays', '2026-12-26 19:20:02.294+00', 0);
INSERT INTO released_0_1_0_postgres.oncebox_reminder VALUES ('alerts released_0_1_0_postgres', '2026-12-26 19:10:04.366004+00', 2);
INSERT INTO released_0_1_0_postgres.oncebox_schema VALUES ('released_0_1_0_postgres-steps-value', '\x7f2b300f817654e8df7d26c31c2c3c04297055dbf8b8040915da17a8f6ca20cb', 2);
INSERT INTO released_0_1_0_postgres.oncebox_subscription VALUES ('released_0_1_0_postgres', 'released_0_1_0_postgres-steps-released_0_1_0_postgres-retry-0', 'released_0_1_0_postgres-steps', 36500, 2000000050);
INSERT INTO released_0_1_0_postgres.oncebox_subscription VALUES ('released_0_1_0_postgres', 'released_0_1_0_postgres-steps-released_0_1_0_postgres-dlt', 'released_0_1_0_postgres-steps', 36500, 2000000050);
INSERT INTO released_0_1_0_postgres.oncebox_subscription VALUES ('released_0_1_0_postgres', 'released_0_1_0_postgres-steps-released_0_1_0_postgres-retry-1', 'released_0_1_0_postgres-steps', 36500, 2000000050);
INSERT INTO released_0_1_0_postgres.oncebox_subscription VALUES ('released_0_1_0_postgres', 'released_0_1_0_postgres-steps', 'released_0_1_0_postgres-steps', 36500, 2000000050);
SELECT pg_catalog.setval('released_0_1_0_postgres.effect_seq_seq', 15, true);
SELECT pg_catalog.setval('released_0_1_0_postgres.oncebox_alert_id_seq', 6, true);
SELECT pg_catalog.setval('released_0_1_0_postgres.oncebox_audit_id_seq', 3, true);
SELECT pg_catalog.setval('released_0_1_0_postgres.oncebox_dead_letter_id_seq', 6, true);
SELECT pg_catalog.setval('released_0_1_0_postgres.oncebox_outbox_id_seq', 1003, true);
SELECT pg_catalog.setval('released_0_1_0_postgres.oncebox_queue_seq_seq', 9, true);
ALTER TABLE ONLY released_0_1_0_postgres.effect
    ADD CONSTRAINT effect_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY released_0_1_0_postgres.oncebox_alert
    ADD CONSTRAINT oncebox_alert_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_0_1_0_postgres.oncebox_audit
    ADD CONSTRAINT oncebox_audit_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_0_1_0_postgres.oncebox_cdc_mode
    ADD CONSTRAINT oncebox_cdc_mode_pkey PRIMARY KEY (only_row);
ALTER TABLE ONLY released_0_1_0_postgres.oncebox_cdc
    ADD CONSTRAINT oncebox_cdc_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_0_1_0_postgres.oncebox_dead_letter
    ADD CONSTRAINT oncebox_dead_letter_consumer_topic_message_id_key UNIQUE (consumer, topic, message_id);
ALTER TABLE ONLY released_0_1_0_postgres.oncebox_dead_letter
    ADD CONSTRAINT oncebox_dead_letter_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_0_1_0_postgres.oncebox_horizon
    ADD CONSTRAINT oncebox_horizon_pkey PRIMARY KEY (consumer, topic);
ALTER TABLE ONLY released_0_1_0_postgres.oncebox_inbox
    ADD CONSTRAINT oncebox_inbox_pkey PRIMARY KEY (consumer, topic, message_id);
ALTER TABLE ONLY released_0_1_0_postgres.oncebox_lane
    ADD CONSTRAINT oncebox_lane_pkey PRIMARY KEY (lane);
ALTER TABLE ONLY released_0_1_0_postgres.oncebox_migration
    ADD CONSTRAINT oncebox_migration_pkey PRIMARY KEY (version);
ALTER TABLE ONLY released_0_1_0_postgres.oncebox_outbox_archive
    ADD CONSTRAINT oncebox_outbox_archive_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_0_1_0_postgres.oncebox_outbox
    ADD CONSTRAINT oncebox_outbox_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_0_1_0_postgres.oncebox_partition_owner
    ADD CONSTRAINT oncebox_partition_owner_pkey PRIMARY KEY (consumer, topic, kafka_partition);
ALTER TABLE ONLY released_0_1_0_postgres.oncebox_queue
    ADD CONSTRAINT oncebox_queue_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY released_0_1_0_postgres.oncebox_relay
    ADD CONSTRAINT oncebox_relay_pkey PRIMARY KEY (id);
ALTER TABLE ONLY released_0_1_0_postgres.oncebox_reminder
    ADD CONSTRAINT oncebox_reminder_pkey PRIMARY KEY (subject);
ALTER TABLE ONLY released_0_1_0_postgres.oncebox_schema
    ADD CONSTRAINT oncebox_schema_pkey PRIMARY KEY (subject, fingerprint);
ALTER TABLE ONLY released_0_1_0_postgres.oncebox_subscription
    ADD CONSTRAINT oncebox_subscription_pkey PRIMARY KEY (consumer, topic);
ALTER TABLE ONLY released_0_1_0_postgres.oncebox_topic
    ADD CONSTRAINT oncebox_topic_pkey PRIMARY KEY (topic);
CREATE INDEX oncebox_alert_undelivered ON released_0_1_0_postgres.oncebox_alert USING btree (due_at) WHERE (delivered_at IS NULL);
CREATE INDEX oncebox_outbox_refused ON released_0_1_0_postgres.oncebox_outbox USING btree (substr(message_key, 1, 2000)) WHERE (attempts > 0);
CREATE INDEX oncebox_queue_heads ON released_0_1_0_postgres.oncebox_queue USING btree (key_id, seq);
REVOKE ALL ON FUNCTION released_0_1_0_postgres.oncebox_to_cdc() FROM PUBLIC;
