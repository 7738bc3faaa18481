# shellcheck shell=bash
# MySQL from conda-forge. MYSQL_VERSION picks another release, as in MYSQL_VERSION=8.0.19.

MYSQL_PREFIX=$TOOLS/mysql${MYSQL_VERSION:+-$MYSQL_VERSION}
MYSQL_HOME=$STATE/mysql
MYSQLD=("$MYSQL_PREFIX/bin/mysqld" --no-defaults --user="$(id -un)")

mysql_fetch() {
  conda_install "$MYSQL_PREFIX" MySQL "your system's MySQL 8 package, then set MYSQL_URL" \
    "mysql-server${MYSQL_VERSION:+=$MYSQL_VERSION}"
}

mysql_start() {
  local options=(--skip-log-bin --innodb-buffer-pool-size=512M)
  # The data of one release does not open in an older one.
  if ! grep -qsxF "$MYSQL_PREFIX" "$MYSQL_HOME/.initialized"; then
    mysql_erase
    mkdir -p "$MYSQL_HOME"
    step init-mysql "creating the data of mysql" "${MYSQLD[@]}" --datadir="$MYSQL_HOME/data" --initialize-insecure
    echo "$MYSQL_PREFIX" >"$MYSQL_HOME/.initialized"
  fi
  if offers_tls; then
    options+=(--ssl-ca="$CERTIFICATES/ca.pem" --ssl-cert="$CERTIFICATES/server.pem" --ssl-key="$CERTIFICATES/server.key")
  fi
  mysql_spawn mysql "$MYSQL_HOME" "${options[@]}"
}

# mysql_spawn <server> <folder that holds its data folder> <options...>
mysql_spawn() {
  mysql_init_sql >"$2/init.sql"
  reserve_port "$1"
  # A relative socket path, since a deep checkout's would be too long.
  rm -f "$2/data/socket.lock"
  spawn "$1" "$2" "${MYSQLD[@]}" --datadir="$2/data" --bind-address=127.0.0.1 --port="$(port "$1")" --socket=socket \
    --mysqlx=OFF --secure-file-priv=NULL --init-file="$2/init.sql" \
    --max-connections=500 --max-connect-errors=1000000 "${@:3}"
}

# mysql_await [server]
mysql_await() { await_ready "${1:-mysql}" grep -q 'ready for connections' "$LOGS/${1:-mysql}.log"; }

# mysql_address [server]. Without TLS, as for PostgreSQL, in the one spelling that no driver refuses.
mysql_address() { echo "mysql://root@127.0.0.1:$(port "${1:-mysql}")/oncebox?require_ssl=false"; }

mysql_stop() { stop_process mysql TERM; }

mysql_erase() { rm -rf "$MYSQL_HOME"; }

mysql_init_sql() {
  cat <<'SQL'
CREATE DATABASE IF NOT EXISTS oncebox;
CREATE USER IF NOT EXISTS oncebox REQUIRE X509;
GRANT ALL PRIVILEGES ON *.* TO oncebox;
SQL
}
