# shellcheck shell=bash
# libpq and libmysqlclient, which plain diesel links. Only tests/drivers needs them.

# with_clients <program...>
with_clients() {
  local prefix=$TOOLS/clients version=8.0.33 host
  if pkg-config --exists libpq mysqlclient || pkg-config --exists libpq libmariadb; then
    "$@"
    return
  fi
  locked conda_install "$prefix" "libpq or libmysqlclient" \
    "$(install_hint "libpq-dev libmariadb-dev" "libpq-devel mariadb-connector-c-devel")" libpq "mysql-devel=$version"
  # Only the test loads libraries from there: cargo and the linker must keep the machine's own.
  host=$(rustc --print host-tuple | tr 'a-z-' 'A-Z_')
  env PQ_LIB_DIR="$prefix/lib" MYSQLCLIENT_LIB_DIR="$prefix/lib" MYSQLCLIENT_VERSION=$version \
    "CARGO_TARGET_${host}_RUNNER=env LD_LIBRARY_PATH=../../${prefix#"$ROOT"/}/lib" "$@"
}
