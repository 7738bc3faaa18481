# shellcheck shell=bash
# PostgreSQL. It refuses to run as root, so root runs it as 'nobody'.

POSTGRES_HOME=$STATE/postgres
POSTGRES_OLDEST=14

# Sets POSTGRES_BIN.
postgres_fetch() {
  local prefix=$TOOLS/postgresql
  postgres_make_home
  while read -r POSTGRES_BIN; do
    if postgres_is_usable "$POSTGRES_BIN"; then return; fi
  done < <(postgres_installations)
  if [[ -L $POSTGRES_HOME ]]; then prefix=$(readlink "$POSTGRES_HOME")/postgresql; fi
  postgres_install "$prefix"
  POSTGRES_BIN=$prefix/bin
}

postgres_start() {
  local home
  postgres_make_home
  home=$(readlink -f "$POSTGRES_HOME")
  if [[ ! -f $home/.initialized ]]; then postgres_initialize "$home"; fi
  if offers_tls; then postgres_offer_tls "$home/data"; fi
  postgres_spawn postgres "$home/data" -c wal_level=logical
}

# postgres_spawn <server> <data folder> <options...>
postgres_spawn() {
  reserve_port "$1"
  # After a crash, postgres would take its unreaped or reused pid for a running server.
  # Its shared memory still keeps a second server off the data.
  rm -f "$2/postmaster.pid"
  spawn "$1" / "${AS_POSTGRES[@]}" "$POSTGRES_BIN/postgres" -D "$2" \
    -c listen_addresses=127.0.0.1 -c port="$(port "$1")" -c unix_socket_directories= \
    -c max_connections=400 -c shared_buffers=512MB -c max_wal_size=4GB "${@:3}"
}

# postgres_await [server]
postgres_await() {
  local server=${1:-postgres}
  await_ready "$server" "${AS_POSTGRES[@]}" "$POSTGRES_BIN/pg_isready" --dbname "$(postgres_address "$server")"
}

# postgres_address [server]. Without TLS, since the tests put a proxy in between that reads the bytes.
postgres_address() { echo "postgres://postgres@127.0.0.1:$(port "${1:-postgres}")/oncebox?sslmode=disable"; }

# SIGTERM would wait for every client to leave.
postgres_stop() { stop_process postgres INT; }

postgres_erase() { rm -rf "$POSTGRES_HOME/.initialized" "$POSTGRES_HOME/data"; }

postgres_leave_no_trace() {
  if [[ ! -L $POSTGRES_HOME ]]; then return; fi
  if [[ -O $POSTGRES_HOME ]]; then
    say "deleting the data of postgres in $(readlink "$POSTGRES_HOME")"
    rm -rf "$(readlink "$POSTGRES_HOME")"
  fi
  rm -f "$POSTGRES_HOME" "$STATE/postgres.stale"
}

need_psql() {
  local bin
  if psql --version &>/dev/null; then return; fi
  while read -r bin; do
    if "$bin/psql" --version &>/dev/null; then
      PATH=$bin:$PATH
      return
    fi
  done < <(postgres_installations)
  postgres_install "$TOOLS/postgresql"
  PATH=$TOOLS/postgresql/bin:$PATH
}

# A prefix for its programs. The empty environment keeps out the caller's PG* variables and locale.
AS_POSTGRES=(env --ignore-environment --chdir / PATH=/usr/bin:/bin)
if ((EUID == 0)); then
  AS_POSTGRES=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups "${AS_POSTGRES[@]}")
fi

postgres_install() {
  conda_install "$1" PostgreSQL "$(install_hint postgresql postgresql-server)" postgresql
}

# The machine's own bin folders: the one on PATH, then the newest first.
postgres_installations() {
  if have initdb; then dirname "$(readlink -f "$(command -v initdb)")"; fi
  printf '%s\n' /usr/lib/postgresql/*/bin /usr/pgsql-*/bin | sort --version-sort --reverse
}

postgres_is_usable() {
  [[ -x $1/initdb && -x $1/pg_isready ]] &&
    [[ $("${AS_POSTGRES[@]}" "$1/postgres" --version 2>/dev/null) =~ \)\ ([0-9]+) ]] &&
    ((BASH_REMATCH[1] >= POSTGRES_OLDEST))
}

# Where 'nobody' cannot enter the checkout, as under /root, the home is a link to a folder outside.
postgres_make_home() {
  local outside
  if [[ -d $POSTGRES_HOME && -O $POSTGRES_HOME ]]; then return; fi
  if [[ -L $POSTGRES_HOME ]]; then rm "$POSTGRES_HOME"; fi
  if ((EUID == 0)); then
    have setpriv || die "setpriv is missing. Install it with: $(install_hint util-linux util-linux)"
  fi
  if "${AS_POSTGRES[@]}" test -x "$STATE"; then
    mkdir -p "$POSTGRES_HOME"
    return
  fi
  outside=$(mktemp --directory /var/tmp/oncebox-postgres.XXXXXXXX)
  chmod 755 "$outside"
  ln -s "$outside" "$POSTGRES_HOME"
  say "the user 'nobody' cannot enter this checkout, so postgres lives in $outside until ./dev down"
}

postgres_initialize() {
  local data=$1/data
  postgres_erase
  postgres_make_data_folder "$data"
  step init-postgres "creating the data of postgres" postgres_create_database "$data"
  touch "$1/.initialized"
}

postgres_make_data_folder() {
  mkdir -m 700 "$1"
  if ((EUID == 0)); then chown nobody: "$1"; fi
}

# postgres_create_database <data folder> <options of initdb...>
postgres_create_database() {
  "${AS_POSTGRES[@]}" "$POSTGRES_BIN/initdb" --pgdata "$@" \
    --username postgres --auth trust --encoding UTF8 --locale C &&
    "${AS_POSTGRES[@]}" "$POSTGRES_BIN/postgres" --single -D "$1" -c exit_on_error=on postgres \
      <<'SQL'
CREATE DATABASE oncebox
CREATE ROLE oncebox SUPERUSER LOGIN
CREATE ROLE only_tls SUPERUSER LOGIN
CREATE ROLE never_tls SUPERUSER LOGIN
CREATE ROLE with_password
SQL
}

# postgres_offer_tls <data folder>
postgres_offer_tls() {
  local owner=()
  # Copies, since postgres wants a key that is its own and that nobody else can read.
  if ((EUID == 0)); then owner=(--owner nobody); fi
  install "${owner[@]}" --mode 600 "$CERTIFICATES"/{ca.pem,server.pem,server.key} "$1"
  printf '%s\n' ssl=on "ssl_ca_file='ca.pem'" "ssl_cert_file='server.pem'" "ssl_key_file='server.key'" \
    >"$1/postgresql.auto.conf"
  cat >"$1/pg_hba.conf" <<'RULES'
hostssl   all,replication oncebox          127.0.0.1/32 cert
hostnossl all,replication oncebox,only_tls 127.0.0.1/32 reject
hostssl   all             never_tls        127.0.0.1/32 reject
host      all             +with_password   127.0.0.1/32 scram-sha-256
host      all,replication all              127.0.0.1/32 trust
RULES
}
