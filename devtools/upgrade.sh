# shellcheck shell=bash
# Runs processes of the last release beside those of this checkout.

RELEASE_COMMIT=b7dbffb

# It shares this checkout's target folder, so only the release's own code is compiled.
build_released_process() {
  local source=$DEV/released target
  target=$(realpath "${CARGO_TARGET_DIR:-target}")
  if [[ ! -f $source/Cargo.toml ]]; then
    git cat-file -e "$RELEASE_COMMIT" 2>/dev/null || die "this needs the commit $RELEASE_COMMIT: run git fetch --unshallow"
    mkdir -p "$source"
    git archive "$RELEASE_COMMIT" | tar -x -C "$source"
  fi
  cp --preserve=timestamps tests/released/process.rs "$source/examples/released_process.rs"
  cargo build --locked --all-features --manifest-path "$source/Cargo.toml" --target-dir "$target" --example released_process
  export TEST_RELEASED_PROCESS=$target/debug/examples/released_process
}

run_upgrade_tests() {
  require_build_tools
  build_released_process
  cargo_test --test postgres --test mysql -- "$UPGRADE_TESTS" "$@"
}
