# shellcheck shell=bash
# Debezium, Spring, Java's Avro and Confluent's Python client, and the tests that run beside them.

PEER_VENV=$TOOLS/python-peer

# need_peers <options of the JVM...>
need_peers() {
  local copy=(dependency:copy-dependencies -DoutputDirectory=lib)
  maven_build debezium "fetching Debezium" "${copy[@]}"
  maven_build spring "building the Spring and Java peers" "${copy[@]}" compile
  export PEER_JAVA=$JDK/bin/java PEER_JAVA_OPTIONS="$*" PEER_FOLDER=$DEV
}

need_python_peer() {
  local python=python3 requirements=tests/interop/requirements.txt
  export PEER_PYTHON=$PEER_VENV/bin/python
  if cmp --silent "$requirements" "$PEER_VENV/.installed"; then return; fi
  if ! python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
    conda_install "$TOOLS/python" "Python 3.11 or later" "$(install_hint python3-venv python3)" python=3.12
    python=$TOOLS/python/bin/python
  fi
  "$python" -m venv --clear "$PEER_VENV"
  step install-python-peer "installing Confluent's Python client" \
    "$PEER_PYTHON" -m pip install --cache-dir "$DEV/cache/pip" --requirement "$requirements"
  cp "$requirements" "$PEER_VENV/.installed"
}

lint_python_peer() {
  local options=(--no-cache --line-length 120 tests/interop)
  locked need_python_peer
  "$PEER_PYTHON" -m ruff check "${options[@]}"
  "$PEER_PYTHON" -m ruff format --check "${options[@]}"
  "$PEER_PYTHON" -m mypy --strict --cache-dir "$DEV/cache/mypy" tests/interop
}

run_interop() {
  # shellcheck disable=SC2034 # servers.sh reads it.
  SERVERS=(postgres kafka registry)
  require_build_tools
  locked servers_up
  locked need_peers "${QUICK_JAVA[@]}" -Xmx512m
  locked need_python_peer
  cargo test --locked --all-features --test interop -- "$@"
}
