# shellcheck shell=bash
# MySQL from conda-forge. MYSQL_VERSION picks another release, as in MYSQL_VERSION=8.0.19.

MYSQL_PREFIX=$TOOLS/mysql${MYSQL_VERSION:+-$MYSQL_VERSION}
MYSQL_HOME=$STATE/mysql

mysql_fetch() {
  conda_install "$MYSQL_PREFIX" MySQL "your system's MySQL 8 package, then set MYSQL_URL" \
    "mysql-server${MYSQL_VERSION:+=$MYSQL_VERSION}"
}

mysql_start() {
  local mysqld=("$MYSQL_PREFIX/bin/mysqld" --no-defaults --user="$(id -un)" --datadir="$MYSQL_HOME/data")
  # The data of one release does not open in an older one.
  if ! grep -qsxF "$MYSQL_PREFIX" "$MYSQL_HOME/.initialized"; then
    mysql_erase
    mkdir -p "$MYSQL_HOME"
    step init-mysql "creating the data of mysql" "${mysqld[@]}" --initialize-insecure
    echo "$MYSQL_PREFIX" >"$MYSQL_HOME/.initialized"
  fi
  mysql_init_sql >"$MYSQL_HOME/init.sql"
  if offers_tls; then
    mysqld+=(--ssl-ca="$CERTIFICATES/ca.pem" --ssl-cert="$CERTIFICATES/server.pem" --ssl-key="$CERTIFICATES/server.key")
  fi
  reserve_port mysql
  # A relative socket path, since a deep checkout's would be too long.
  rm -f "$MYSQL_HOME/data/socket.lock"
  spawn mysql "$MYSQL_HOME" "${mysqld[@]}" --bind-address=127.0.0.1 --port="$(port mysql)" --socket=socket \
    --mysqlx=OFF --secure-file-priv=NULL --init-file="$MYSQL_HOME/init.sql" \
    --max-connections=500 --max-connect-errors=1000000 --innodb-buffer-pool-size=512M --skip-log-bin
}

mysql_await() { await_ready mysql grep -q 'ready for connections' "$LOGS/mysql.log"; }

mysql_address() { echo "mysql://root@127.0.0.1:$(port mysql)/oncebox"; }

mysql_stop() { stop_process mysql TERM; }

mysql_erase() { rm -rf "$MYSQL_HOME"; }

mysql_init_sql() {
  cat <<'SQL'
CREATE DATABASE IF NOT EXISTS oncebox;
CREATE USER IF NOT EXISTS oncebox REQUIRE X509;
GRANT ALL PRIVILEGES ON *.* TO oncebox;
SQL
}
