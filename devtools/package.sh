# shellcheck shell=bash
# Tries both ways in as a new user would, outside the checkout: the packaged crate, and a git URL.

run_package() {
  local crate
  # shellcheck disable=SC2034 # servers.sh reads it.
  SERVERS=(postgres kafka registry)
  require_build_tools
  locked servers_up
  locked need_psql
  SCRATCH=$(mktemp -d)
  trap end_package EXIT
  export CARGO_TARGET_DIR=$SCRATCH/target

  # Installing it builds it, so `cargo package` need not.
  cargo package --locked --no-verify --package oncebox
  tar -xf "$CARGO_TARGET_DIR"/package/oncebox-*.crate -C "$SCRATCH"
  crate=$(echo "$SCRATCH"/oncebox-*)
  try_as_user crate "$crate/README.md" "path = \"$crate\"" --path "$crate"

  git clone --quiet "$ROOT" "$SCRATCH/repository"
  try_as_user git "$SCRATCH/repository/README.md" "git = \"file://$SCRATCH/repository\"" \
    --git "file://$SCRATCH/repository" oncebox
}

end_package() {
  local job
  for job in $(jobs -pr); do kill "$job"; done
  rm -rf "$SCRATCH"
}

# readme_block <README> <language>
readme_block() { awk -v start="^\`\`\`$2" '/^```$/ { inside = 0 } inside; $0 ~ start { inside = 1 }' "$1"; }

# try_as_user <name> <README> <the dependency's source> <arguments of cargo install...>
try_as_user() {
  local home=$SCRATCH/by-$1 schema=package_$1_$$ url tries
  if [[ $DATABASE_URL == *\?* ]]; then url="$DATABASE_URL&"; else url="$DATABASE_URL?"; fi
  url+="options=-csearch_path%3D$schema"
  cargo install --locked --debug --root "$home" "${@:4}"
  if ldd "$home/bin/oncebox" | grep -E 'libpq|mysql|maria'; then die "the CLI needs a client library"; fi

  cargo new --vcs none --name shop "$home/shop"
  readme_block "$2" toml | sed -e '/^\[dependencies\]/d' -e "s|path = \"../oncebox\"|$3|" >>"$home/shop/Cargo.toml"
  readme_block "$2" rust >"$home/shop/src/main.rs"
  (cd "$home/shop" && cargo build)

  psql --quiet "$url" -c "CREATE SCHEMA $schema" -c "$(grep -o 'CREATE TABLE .*' "$home/shop/src/main.rs")"
  DATABASE_URL=$url "$home/bin/oncebox" migrate
  DATABASE_URL=$url "$CARGO_TARGET_DIR/debug/shop" &
  for ((tries = 0; ; tries++)); do
    if [[ $(psql -At "$url" -c "SELECT status FROM orders, oncebox_inbox JOIN oncebox_outbox_archive USING (message_id)") == ACCEPTED ]]; then break; fi
    if ((tries == 600)) || ! kill -0 $! 2>/dev/null; then die "by $1, the README's order was not accepted"; fi
    sleep 0.2
  done
  kill $!
  wait $!
  psql --quiet "$url" -c "SET client_min_messages = error" -c "DROP SCHEMA $schema CASCADE"
  say "by $1, the CLI installs, and the README's program carries an order through"
}
