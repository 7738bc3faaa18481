# shellcheck shell=bash
# Runs processes of the last release beside those of this checkout.

# It shares this checkout's target folder, so only the release's own code is compiled.
build_released_process() {
  local source=$RELEASE_SOURCE target
  target=$(realpath "${CARGO_TARGET_DIR:-target}")
  need_release_source
  cp --preserve=timestamps tests/released/process.rs "$source/examples/released_process.rs"
  cargo build --locked --all-features --manifest-path "$source/Cargo.toml" --target-dir "$target" --example released_process
  export TEST_RELEASED_PROCESS=$target/debug/examples/released_process
}

run_upgrade_tests() {
  require_build_tools
  build_released_process
  cargo_test --test postgres --test mysql -- "$UPGRADE_TESTS" "$@"
}
