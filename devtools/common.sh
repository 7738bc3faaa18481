# shellcheck shell=bash
# Folders, messages, the lock and logged steps.

DEV=$ROOT/.dev
# The fault run kills its servers, and the tutorial needs empty ones, so each has a set of its own.
case ${1:-} in
  chaos*) SERVER_SET=$DEV/chaos ;;
  tutorial | package) SERVER_SET=$DEV/tutorial ;;
  *) SERVER_SET=$DEV ;;
esac
LOGS=$SERVER_SET/logs
# Ports, pids and data: what belongs to this checkout alone, unlike the downloads.
STATE=$SERVER_SET/state

say() { printf 'dev: %s\n' "$*" >&2; }

die() {
  say "$@"
  exit 1
}

have() { command -v "$1" >/dev/null; }

# die_with_log <log> <message>
die_with_log() {
  say "$2; the end of $1:"
  tail -n 30 "$1" >&2
  exit 1
}

# locked <command...>: runs it while no other ./dev changes this checkout's .dev/.
locked() {
  local mask
  have flock || die "flock is missing. Install it with: $(install_hint util-linux util-linux)"
  # PostgreSQL may run as another user, who must be able to read its programs.
  mask=$(umask)
  umask 022
  mkdir -p "$LOGS"
  {
    if ! flock --nonblock 9; then
      say "waiting for another ./dev in this checkout"
      flock 9
    fi
    claim_state
    "$@"
  } 9>"$DEV/lock"
  umask "$mask"
}

# A copy of a checkout must not take the original's servers for its own.
claim_state() {
  local owner=$ROOT
  if [[ -f $STATE/checkout ]]; then owner=$(<"$STATE/checkout"); fi
  if [[ -d $owner/.dev && ! $owner/.dev -ef $DEV ]]; then rm -rf "$STATE"; fi
  mkdir -p "$STATE"
  printf '%s\n' "$ROOT" >"$STATE/checkout"
}

# step <log name> <description> <program...>: logs its output and shows that it progresses.
step() {
  local log=$LOGS/$1.log description=$2 reporter status=0
  shift 2
  say "$description"
  : >"$log"
  report_progress "$log" >/dev/null 9>&- &
  reporter=$!
  # In the foreground, so that Ctrl-C reaches it.
  "$@" </dev/null >>"$log" 2>&1 || status=$?
  kill "$reporter" 2>/dev/null || true
  wait "$reporter" 2>/dev/null || true
  ((status == 0)) || die_with_log "$log" "failed while $description"
}

report_progress() {
  local seconds=0
  while sleep 1 2>/dev/null && kill -0 $$ 2>/dev/null; do
    if ((++seconds % 10 == 0)); then
      say "  $seconds s, $(wc -l <"$1") lines in ${1#"$ROOT"/}"
    fi
  done
}
