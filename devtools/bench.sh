# shellcheck shell=bash
# The benchmark, and the peers that it runs beside oncebox.

# run_bench [mysql] <arguments of the benchmark...>
run_bench() {
  local bench=(cargo bench --locked --all-features --bench) part=${1:-all}
  # shellcheck disable=SC2034 # servers.sh reads it.
  SERVERS=(postgres mysql kafka registry)
  require_build_tools
  locked servers_up
  locked fetch_peers
  # A log would get between the rows of the table.
  export RUST_LOG=${RUST_LOG:-off}
  cargo build --locked --release --all-features --bins --example registration
  if [[ $part == mysql ]]; then exec "${bench[@]}" on_mysql -- "${@:2}"; fi
  "${bench[@]}" on_postgres -- "$@"
  if [[ $part == all ]]; then "${bench[@]}" on_mysql; fi
}

fetch_peers() {
  maven_build debezium "fetching Debezium" dependency:copy-dependencies -DoutputDirectory=lib
  maven_build spring "building the Spring consumer" package
  export BENCH_JAVA=$JDK/bin/java BENCH_PEERS=$DEV
}
