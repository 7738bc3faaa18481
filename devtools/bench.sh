# shellcheck shell=bash
# The benchmark.

# run_bench [mysql] <arguments of the benchmark...>
run_bench() {
  local bench=(cargo bench --locked --all-features --bench)
  # shellcheck disable=SC2034 # servers.sh reads it.
  SERVERS=(postgres mysql kafka registry)
  require_build_tools
  locked servers_up
  locked need_peers -XX:+UseParallelGC -Xms1g -Xmx1g
  # A log would get between the rows of the table.
  export RUST_LOG=${RUST_LOG:-off}
  cargo build --locked --release --all-features --bins --example registration --example registration_sqlx
  if [[ ${1:-} != mysql ]]; then
    "${bench[@]}" on_postgres -- "$@"
    if (($# > 0)); then return; fi
  fi
  # MySQL's speed is compared with PostgreSQL's at about the same time. The other parts need none of that.
  if [[ " $* " == *' speed '* || ! " $* " =~ \ (fair-relay|fair-consumer|scheduled|--help)\  ]]; then
    "${bench[@]}" on_mysql --no-run
    POSTGRES_RATES=$("${bench[@]}" on_postgres -- --rates)
    export POSTGRES_RATES
  fi
  "${bench[@]}" on_mysql -- "${@:2}"
}
