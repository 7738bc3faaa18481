# shellcheck shell=bash
# Follows the tutorial with each way of getting oncebox but a checkout: the packaged crate, and a git URL.

run_package() {
  local crate repository
  begin_trial
  # Installing it builds it, so `cargo package` need not.
  rm -rf "$CARGO_TARGET_DIR/package"
  cargo package --locked --no-verify --package oncebox
  tar -xf "$CARGO_TARGET_DIR"/package/oncebox-*.crate -C "$SCRATCH"
  crate=$(echo "$SCRATCH"/oncebox-*)
  try_as_user crate "$crate" "path = \"$crate\"" "--path $crate"

  repository=$SCRATCH/repository
  git clone --quiet "$ROOT" "$repository"
  try_as_user git "$repository" "git = \"file://$repository\"" "--force --git file://$repository oncebox"
}

# try_as_user <name> <the folder that has the tutorial> <the dependency's source> <the source for cargo install>
try_as_user() {
  mkdir "$SCRATCH/by-$1"
  follow_tutorial "$SCRATCH/by-$1" < <(sed -e '\|^eval .*oncebox/dev up|d' -e "s|path = \"../oncebox\"|$3|" \
    -e "s|--path oncebox|$4|" "$2/docs/tutorial.md")
  if ldd "$CARGO_INSTALL_ROOT/bin/oncebox" | grep -E 'libpq|mysql|maria'; then die "the CLI needs a client library"; fi
  say "by $1, the CLI installs, and the tutorial works"
}
