# shellcheck shell=bash
# Starts, watches and stops detached processes.

# Prints what tells a live process from any later one with its pid: the boot and its start time.
process_identity() {
  local stat fields
  stat=$(cat "/proc/$1/stat" 2>/dev/null) || return 1
  read -ra fields <<<"${stat##*) }"
  # A zombie with no other thread has exited; a container's init may never reap it.
  if [[ ${fields[0]} == Z ]] && ((fields[17] <= 1)); then return 1; fi
  echo "$(</proc/sys/kernel/random/boot_id)/${fields[19]}"
}

is_running() {
  local pid identity
  [[ -s $STATE/$1.pid ]] || return 1
  read -r pid identity <"$STATE/$1.pid"
  [[ -n $identity && $(process_identity "$pid") == "$identity" ]]
}

# spawn <server> <working folder> <program...>
spawn() {
  local server=$1 folder=$2
  shift 2
  # Emptied first, so that no readiness check reads the last run's log.
  : >"$LOGS/$server.log"
  (
    cd "$folder" || exit
    close_inherited_files
    exec setsid "$@"
  ) </dev/null >>"$LOGS/$server.log" 2>&1 &
  echo "$! $(process_identity $!)" >"$STATE/$server.pid"
  disown
}

# A server that kept the lock or a caller's pipe open would block them for as long as it runs.
close_inherited_files() {
  local fd
  for fd in "/proc/$BASHPID/fd/"*; do
    fd=${fd##*/}
    if ((fd > 2)); then exec {fd}>&-; fi
  done
}

# await_ready <server> <check...>
await_ready() {
  local server=$1 deadline=$((SECONDS + 120))
  shift
  until "$@" &>/dev/null; do
    is_running "$server" || die_with_log "$LOGS/$server.log" "$server exited"
    ((SECONDS < deadline)) || die_with_log "$LOGS/$server.log" "$server is not ready after 120 s"
    sleep 0.2
  done
}

# stop_process <server> <signal>
stop_process() {
  if is_running "$1"; then
    say "stopping $1"
    send_signal "$1" "$2"
    # A frozen server cannot act on the signal.
    send_signal "$1" CONT
    if ! await_exit "$1" 30; then
      say "$1 is still running after 30 s; killing it"
      send_signal "$1" KILL
      await_exit "$1" 10 || die "could not stop $1"
    fi
  fi
  rm -f "$STATE/$1.pid"
}

# SIGKILL to a server and its children, as in a crash. PostgreSQL's children would outlive it.
kill_process() {
  local pid child children
  if ! is_running "$1"; then return; fi
  read -r pid _ <"$STATE/$1.pid"
  send_signal "$1" STOP
  children=$(grep -lsx "PPid:.$pid" /proc/[0-9]*/status | cut -d/ -f3 || true)
  for child in $children; do kill -s KILL "$child" 2>/dev/null || true; done
  send_signal "$1" KILL
  await_exit "$1" 30 || die "could not kill $1"
  for child in $children; do
    while process_identity "$child" >/dev/null; do sleep 0.1; done
  done
}

# Kills a server that may start again, and keeps the log that its next start would empty.
crash_server() {
  kill_process "$1"
  cat "$LOGS/$1.log" >>"$LOGS/$1.earlier.log"
}

send_signal() {
  local pid
  read -r pid _ <"$STATE/$1.pid"
  if is_running "$1"; then kill -s "$2" "$pid" 2>/dev/null || true; fi
}

# await_exit <server> <seconds>
await_exit() {
  local deadline=$((SECONDS + $2))
  while is_running "$1"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.1
  done
}
