# shellcheck shell=bash
# The fault run, on servers that are made for it and deleted after it.

# run_chaos <arguments of tests/chaos...>. CHAOS_PROFILE=dev saves the release build.
run_chaos() {
  local chaos=(cargo test --locked --profile "${CHAOS_PROFILE:-release}" --all-features --test chaos)
  require_build_tools
  "${chaos[@]}" --no-run
  if [[ " $* " =~ \ (-h|--help)\  ]]; then exec "${chaos[@]}" --quiet -- --help; fi
  if [[ " $* " == *" --upgrade "* ]]; then build_released_processes; fi
  KAFKA_NODES=$("${chaos[@]}" --quiet -- "$@" brokers)
  export KAFKA_NODES
  unset "${VARIABLE[@]}"
  # The run starts its database itself, as a replica set.
  # shellcheck disable=SC2034 # servers.sh reads it.
  SERVERS=(kafka registry)

  mkdir -p "$SERVER_SET"
  exec 8>"$SERVER_SET/lock"
  flock --nonblock 8 || die "another fault run is under way in this checkout"
  trap 'locked chaos_erase' EXIT
  rm -rf "$LOGS"
  locked chaos_erase
  locked servers_up
  "${chaos[@]}" --quiet -- "$@" --logs "$LOGS" 8>&-
}

chaos_erase() {
  local server
  for server in kafka kafka2 kafka3 registry; do kill_process "$server"; done
  rm -rf "$STATE"
}

# chaos_broker <kill|start> <node>: what tests/chaos calls.
chaos_broker() {
  case $1 in
    kill) crash_server "$2" ;;
    start)
      need_java
      kafka_start_node "$2"
      await_ready "$2" kafka_is_ready "$2"
      ;;
  esac
}
