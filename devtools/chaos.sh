# shellcheck shell=bash
# The fault run, on servers that are made for it and deleted after it.

# run_chaos <arguments of tests/chaos...>. CHAOS_PROFILE=dev saves the release build.
run_chaos() {
  local chaos=(cargo test --locked --profile "${CHAOS_PROFILE:-release}" --all-features --test chaos) needs database
  require_build_tools
  "${chaos[@]}" --no-run
  if [[ " $* " =~ \ (-h|--help)\  ]]; then exec "${chaos[@]}" --quiet -- --help; fi
  needs=$("${chaos[@]}" --quiet -- "$@" servers)
  read -r database KAFKA_NODES <<<"$needs"
  export KAFKA_NODES
  unset "${VARIABLE[@]}"
  # shellcheck disable=SC2034 # servers.sh reads it.
  SERVERS=("$database" kafka registry)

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
  for server in postgres mysql kafka kafka2 kafka3 registry; do kill_process "$server"; done
  postgres_leave_no_trace
  rm -rf "$STATE"
}

# chaos_server <kill|start> <server>: what tests/chaos calls.
chaos_server() {
  case $1:$2 in
    kill:*) crash_server "$2" ;;
    start:kafka*)
      need_java
      kafka_start_node "$2"
      await_ready "$2" kafka_is_ready "$2"
      ;;
    start:*)
      "$2_fetch"
      "$2_start"
      "$2_await"
      ;;
  esac
}
