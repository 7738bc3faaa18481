# shellcheck shell=bash
# Checks that a program which was written against the last release still compiles.

SEMVER_CHECKS_VERSION=0.51.0
HARMLESS_API_CHANGES=devtools/harmless-api-changes.txt

check_public_api() {
  locked need_release_source
  locked need_semver_checks
  compare_api_with_release
  compile_programs_of_release
}

need_semver_checks() {
  local prefix=$TOOLS/cargo-semver-checks-$SEMVER_CHECKS_VERSION
  if have cargo-semver-checks; then return; fi
  if [[ ! -x $prefix/bin/cargo-semver-checks ]]; then
    # It runs for seconds, so optimising it would cost more than it saves.
    step install-semver-checks "compiling cargo-semver-checks" env CARGO_PROFILE_DEV_DEBUG=false \
      cargo install --locked --debug --root "$prefix" "cargo-semver-checks@$SEMVER_CHECKS_VERSION"
  fi
  PATH=$PATH:$prefix/bin
}

# Left to itself, cargo-semver-checks would resolve and compile all dependencies anew, twice.
compare_api_with_release() {
  local report=$LOGS/semver-checks.log status=0
  describe_api "$RELEASE_SOURCE" "$DEV/api-released.json"
  describe_api "$ROOT" "$DEV/api-current.json"
  cargo semver-checks --release-type minor --color never \
    --baseline-rustdoc "$DEV/api-released.json" --current-rustdoc "$DEV/api-current.json" >"$report" 2>&1 || status=$?
  # 100 means that it has findings.
  ((status == 0 || status == 100)) || die_with_log "$report" "cargo-semver-checks failed"
  diff <(grep -vE '^(#|$)' "$HARMLESS_API_CHANGES" | sort) <(list_findings "$report" | sort) ||
    die "the API's changes since the release are not those in $HARMLESS_API_CHANGES; see $report"
}

# list_findings <report>: one line for each, without its place in the source.
list_findings() {
  sed -n '/^Failed in:/,/^$/s/^  //p' "$1" | sed -E 's/,? in (file )?[^ ]+:[0-9]+$//'
}

# describe_api <source> <JSON file>
describe_api() {
  local target
  target=$(realpath "${CARGO_TARGET_DIR:-target}")
  # Both versions write these, and cargo would take the output of one for that of the other.
  rm -rf "$target"/doc/oncebox{,.json}
  RUSTDOC=$ROOT/devtools/unstable-rustdoc.sh \
    cargo rustdoc --locked --manifest-path "$1/Cargo.toml" --target-dir "$target" --all-features --lib \
    -- -Z unstable-options --output-format json --document-private-items --document-hidden-items --cap-lints allow
  cp "$target/doc/oncebox.json" "$2"
}

# cargo-semver-checks does not look at types. These programs do.
compile_programs_of_release() {
  local copy=$DEV/released-programs target
  target=$(realpath "${CARGO_TARGET_DIR:-target}")
  rm -rf "$copy"
  mkdir -p "$copy"
  git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read --files-from - | tar -x -C "$copy"
  unpack_release "$copy" examples tests ':!tests/drivers'
  cargo check --locked --manifest-path "$copy/Cargo.toml" --target-dir "$target" --all-features \
    --examples --test postgres --test mysql
}
