# shellcheck shell=bash
# What each set of Cargo features must build with, and without.

check_features() {
  local features
  # Clippy does all that `cargo check` does, and can deny warnings without a change
  # to RUSTFLAGS, which would rebuild every dependency.
  for features in "" postgres mysql kafka opentelemetry postgres,testing postgres,kafka mysql,kafka \
    postgres,http,opentelemetry postgres,deadpool,kafka sqlx-postgres,testing sqlx-mysql,kafka tokio-postgres \
    sea-orm,sqlx-postgres protobuf json-schema,testing oidc cli; do
    cargo clippy --locked --no-default-features --features "$features" -- -D warnings
  done
  refuse_dependencies postgres,mysql,testing 'rdkafka.*'
  refuse_dependencies postgres,http 'mysql.*|prost.*|jsonschema|curl-sys'
  refuse_dependencies cli 'pq-sys|mysqlclient-sys|sqlx.*|sea-.*|deadpool.*'
  refuse_dependencies sqlx-postgres,sqlx-mysql,http,testing 'pq-sys|mysqlclient-sys|tokio-postgres|mysql_async|sea-.*'
  cargo clippy --locked --package oncebox-demo -- -D warnings
  check_oldest_rust
}

# refuse_dependencies <features> <pattern of crate names>
refuse_dependencies() {
  local crates
  crates=$(cargo tree --locked --package oncebox --no-default-features --features "$1" --edges normal --prefix none)
  if grep -E "^($2) " <<<"$crates"; then die "the features $1 must not need that"; fi
}

check_oldest_rust() {
  local oldest
  oldest=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
  if [[ $(rustc --version) == "rustc $oldest."* ]]; then return; fi
  rustup run --install "$oldest.0" cargo check --locked --all-features
}
