# shellcheck shell=bash
# Brings the set of servers up and down.
#
# Each server has a file that defines these functions, prefixed with its name:
#   _fetch    finds or installs its programs
#   _start    starts it in the background, with its data in $STATE/<name>/data
#   _await    returns once it is ready for use
#   _address  prints the value of its variable
#   _extras   exports its EXTRA_VARIABLES (only the servers that have some)
#   _stop     stops it
#   _erase    deletes its data (only the servers in STORES)

SERVERS=(postgres mysql kafka registry mailpit)
# Those whose data holds schema ids.
STORES=(postgres mysql kafka)
declare -A VARIABLE=([postgres]=DATABASE_URL [mysql]=MYSQL_URL [kafka]=KAFKA_BROKERS [registry]=SCHEMA_REGISTRY_URL
  [mailpit]=TEST_SMTP)
# What the tests need besides.
EXTRA_VARIABLES=(TEST_CERTIFICATES TEST_KAFKA_TLS TEST_KAFKA_SASL TEST_KAFKA_JAVA TEST_KAFKA_CLASSPATH TEST_MAILPIT)

# Exports every server's variable.
servers_up() {
  local server managed=()
  for server in "${SERVERS[@]}"; do
    if is_managed "$server"; then
      managed+=("$server")
    else
      say "using the server that ${VARIABLE[$server]} names"
    fi
  done
  for server in "${managed[@]}"; do "${server}_fetch"; done
  if offers_tls; then
    need_certificates
    export TEST_CERTIFICATES=$CERTIFICATES
  fi
  if is_managed registry && ! is_running registry; then mark_stores_stale; fi
  for server in "${managed[@]}"; do
    reset_if_stale "$server"
    if ! is_running "$server"; then
      say "starting $server"
      "${server}_start"
    fi
  done
  for server in "${managed[@]}"; do
    "${server}_await"
    export_address "$server"
    if have "${server}_extras"; then "${server}_extras"; fi
  done
}

servers_down() {
  local server
  for server in "${SERVERS[@]}"; do "${server}_stop"; done
  postgres_leave_no_trace
}

print_exports() {
  local server variable
  for server in "${SERVERS[@]}"; do
    variable=${VARIABLE[$server]}
    printf 'export %s=%q\n' "$variable" "${!variable}"
  done
  for variable in "${EXTRA_VARIABLES[@]}"; do
    if [[ -v $variable ]]; then printf 'export %s=%q\n' "$variable" "${!variable}"; fi
  done
}

# A server is ours to run unless its variable holds an address that we did not hand out.
is_managed() {
  local variable=${VARIABLE[$1]}
  [[ -z ${!variable:-} ]] || grep -qxFf "$STATE/$1.addresses" <<<"${!variable}" 2>/dev/null
}

export_address() {
  local address
  address=$("${1}_address")
  export "${VARIABLE[$1]}=$address"
  is_managed "$1" || echo "$address" >>"$STATE/$1.addresses"
}

# A new registry gives the old schema ids to other schemas. The mark is a file, so that a store
# which this run does not manage is reset by the next run that does.
mark_stores_stale() {
  local server
  for server in "${STORES[@]}"; do
    if [[ -e $STATE/$server/data ]]; then touch "$STATE/$server.stale"; fi
  done
}

reset_if_stale() {
  if [[ ! -e $STATE/$1.stale ]]; then return; fi
  say "resetting the data of $1: the registry forgets its schemas when it starts afresh"
  "${1}_stop"
  "${1}_erase"
  rm "$STATE/$1.stale"
}
