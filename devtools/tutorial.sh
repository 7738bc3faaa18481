# shellcheck shell=bash
# Runs docs/tutorial.md as it is typed, in an empty folder outside the checkout.

run_tutorial() {
  begin_trial
  mkdir "$SCRATCH/reader"
  ln -s "$ROOT" "$SCRATCH/reader/oncebox"
  follow_tutorial "$SCRATCH/reader" <docs/tutorial.md
  say "the tutorial works as it is typed"
}

# Cargo installs into the scratch folder, and keeps its builds for the next trial.
begin_trial() {
  require_build_tools
  locked need_psql
  # shellcheck disable=SC2034 # servers.sh reads it.
  SERVERS=(postgres kafka registry)
  unset "${VARIABLE[@]}"
  SCRATCH=$(mktemp -d)
  trap end_trial EXIT
  export CARGO_TARGET_DIR=$SERVER_SET/target CARGO_INSTALL_ROOT=$SCRATCH/installed
  PATH=$CARGO_INSTALL_ROOT/bin:$PATH
}

end_trial() {
  locked erase_servers
  rm -rf "$SCRATCH"
}

erase_servers() {
  servers_down
  postgres_erase
  rm -rf "$STATE"
}

# follow_tutorial <folder>, with the tutorial on standard input. Its tables and topics have fixed names, so it gets
# servers that are new. The reader's `dev up` finds those in its variables, and leaves them as they are.
follow_tutorial() {
  {
    declare -f expect
    echo 'trap "jobs -pr | xargs -r kill" EXIT'
    awk -f devtools/tutorial.awk
  } >"$SCRATCH/tutorial.sh"
  locked erase_servers
  unset "${VARIABLE[@]}"
  locked servers_up
  (cd "$1" && bash -euo pipefail "$SCRATCH/tutorial.sh" </dev/null)
}

# expect <command>, with its output on standard input. There `…` stands for any text, and spaces for any spaces.
# The command is repeated for a minute, as a reader would who sees that the consumer has not got there yet.
expect() {
  local pattern printed deadline=$((SECONDS + 60))
  pattern=$(tr -s ' ' | sed -e 's/[][*?\\]/\\&/g' -e 's/…/*/g')
  # shellcheck disable=SC2053 # It is a pattern.
  until printed=$("$1" | tr -s ' ') && [[ $printed == $pattern ]]; do
    if ((SECONDS > deadline)); then
      printf 'The tutorial says that this is printed:\n%s\nBut it is:\n%s\n' "$pattern" "$printed" >&2
      exit 1
    fi
    sleep 0.5
  done
  printf '%s\n' "$printed"
}
