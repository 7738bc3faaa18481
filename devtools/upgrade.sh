# shellcheck shell=bash
# Runs processes of release 0.1.0 beside those of this checkout.

# They share this checkout's target folder, so only the release's own code is compiled.
build_released_processes() {
  local source=$RELEASE_SOURCE target
  target=$(realpath "${CARGO_TARGET_DIR:-target}")
  need_release_source
  cp --preserve=timestamps tests/released/process.rs "$source/examples/released_process.rs"
  cp --preserve=timestamps tests/released/ledger.rs "$source/examples/released_ledger.rs"
  cp --recursive --preserve=timestamps tests/chaos "$source"
  cargo build --locked --all-features --manifest-path "$source/Cargo.toml" --target-dir "$target" \
    --example released_process --example released_ledger
  export TEST_RELEASED_PROCESS=$target/debug/examples/released_process
  export TEST_RELEASED_LEDGER=$target/debug/examples/released_ledger
}

# run_upgrade <further arguments of the fault runs...>
run_upgrade() {
  local database
  require_build_tools
  build_released_processes
  cargo_test --test postgres --test mysql -- "$UPGRADE_TESTS"
  for database in postgres mysql; do
    CHAOS_PROFILE=dev ./dev chaos --upgrade --seed 3 --minutes 0.5 --rate 150 --database "$database" "$@"
  done
}
