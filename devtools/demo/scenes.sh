#!/usr/bin/env bash
# Takes the registration example through a success, a duplicate, a mended failure and two FAILs.
# ./dev demo starts the servers and builds the example first.
set -euo pipefail

# Its own schema and topic keep the demo apart from your data. Each run replaces the last one's tables.
schema=oncebox_demo
topic=oncebox-demo-$(date +%s)-$$
if [[ $DATABASE_URL == *\?* ]]; then separator='&'; else separator='?'; fi
export DATABASE_URL="$DATABASE_URL${separator}options=-csearch_path%3D$schema"
# By default the three retries would take 7 s.
export ONCEBOX_CONSUMER__RETRY_DELAYS_MS=100,200,400
log=.dev/logs/demo.log
log_lines_shown=0
consumer=""

example=${CARGO_TARGET_DIR:-target}/demo/oncebox-demo
registration() { "$example" "$@" --topic "$topic" | indent; }
sql() { psql "$DATABASE_URL" --no-psqlrc --quiet --set ON_ERROR_STOP=on "$@"; }
indent() { sed 's/^/    /'; }
scene() { printf '\n== %s\n' "$*"; }

clean_up() {
  if [[ -n $consumer ]]; then
    kill "$consumer" 2>/dev/null || true
    wait "$consumer" || true
  fi
}

# await <what> <check...>
await() {
  local what=$1 deadline=$((SECONDS + 60))
  shift
  until "$@"; do
    if ((SECONDS > deadline)) || ! kill -0 "$consumer" 2>/dev/null; then
      echo "demo: gave up waiting for $what; the consumer's log:" >&2
      tail -n 30 "$log" >&2
      exit 1
    fi
    sleep 0.1
  done
}

is_true() { [[ $(sql --tuples-only --no-align --command "SELECT $1") == t ]]; }

await_status() {
  await "$1 to be $2" is_true "EXISTS (SELECT FROM registration_request WHERE email = '$1' AND status = '$2')"
}

await_alerts() { await "alert $1" is_true "count(delivered_at) = $1 FROM oncebox_alert"; }

# Shows what the consumer has logged about messages since the last call.
show_log() {
  local lines
  lines=$(wc -l <"$log")
  awk -v from="$log_lines_shown" -v to="$lines" \
    'NR > from && NR <= to && /duplicate|WARN|ERROR/ { sub(/^[^ ]+ +[A-Z]+ [^ ]+ /, ""); print "consumer: " $0 }' \
    "$log" | indent
  log_lines_shown=$lines
}

show() {
  echo "$1"
  sql --pset footer=off --command "$2" | indent
}

trap clean_up EXIT
sql --command "SET client_min_messages = warning; DROP SCHEMA IF EXISTS $schema CASCADE; CREATE SCHEMA $schema"

scene "Setting up tables and topics, and starting the consumer"
registration setup
NO_COLOR=1 RUST_LOG=info,oncebox::trace=off,oncebox::consumer::admit=debug "$example" consume --topic "$topic" 2>"$log" &
consumer=$!

scene "1. A success: the request and its event commit together, and the handler creates the user"
registration request ada@example.com
await_status ada@example.com SUCCESS
echo "ada@example.com is SUCCESS" | indent

scene "2. A duplicate: the same event is published again, as after a relay's crash"
await "the event to be archived" is_true "EXISTS (SELECT FROM oncebox_outbox_archive)"
sql --command "INSERT INTO oncebox_outbox (topic, message_key, payload, message_id)
               SELECT topic, message_key, payload, message_id FROM oncebox_outbox_archive"
await "the duplicate" grep --quiet "dropped a duplicate" "$log"
show_log

scene "3. A failure that a retry mends: a trigger refuses the first two tries"
sql <<'SQL'
CREATE SEQUENCE tries;
CREATE FUNCTION refuse_twice() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF nextval('tries') <= 2 THEN RAISE EXCEPTION 'app_user is under maintenance'; END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER refuse_twice BEFORE INSERT ON app_user FOR EACH ROW EXECUTE FUNCTION refuse_twice();
SQL
registration request grace@example.com
await_status grace@example.com SUCCESS
show_log
echo "grace@example.com is SUCCESS" | indent

scene "4. A permanent failure: an address with no @ is FAIL at once, with an alert"
registration request not-an-address
await_status not-an-address FAIL
await_alerts 1
show_log

scene "5. A failure that no retry mends: a second request for a taken address is FAIL after four attempts"
registration request ada@example.com
await_status ada@example.com FAIL
await_alerts 2
show_log

scene "What the tables hold"
await "the outbox to drain" is_true "NOT EXISTS (SELECT FROM oncebox_outbox)"
show registration_request "SELECT id, email, status, reason FROM registration_request ORDER BY email, status DESC"
show app_user "SELECT id, request_id, email, name FROM app_user ORDER BY id"
show oncebox_outbox_archive "SELECT id, message_id, topic FROM oncebox_outbox_archive ORDER BY id"
show oncebox_inbox "SELECT consumer, message_id, state FROM oncebox_inbox ORDER BY message_id"
show oncebox_dead_letter "SELECT message_id, cause, attempts, marked FROM oncebox_dead_letter ORDER BY id"
show oncebox_alert "SELECT kind, detail FROM oncebox_alert ORDER BY id"

scene "To see the dead letters and each message's story in a browser"
printf '    DATABASE_URL=%s \\\n      SCHEMA_REGISTRY_URL=%s \\\n      cargo run -- ui\n' \
  "'$DATABASE_URL'" "$SCHEMA_REGISTRY_URL"
echo "Then open http://127.0.0.1:8686/. The servers keep running until ./dev down"
