# shellcheck shell=bash
# Kafka: each node is one process that is both broker and KRaft controller. The fault run may set
# KAFKA_NODES=3, for the nodes kafka, kafka2 and kafka3.

kafka_fetch() {
  maven_build kafka "fetching Kafka" dependency:copy-dependencies -DoutputDirectory=lib
}

kafka_nodes() {
  if ((${KAFKA_NODES:-1} == 3)); then echo kafka kafka2 kafka3; else echo kafka; fi
}

kafka_start() {
  local node
  if [[ ! -f $STATE/kafka/.formatted ]]; then kafka_erase; fi
  for node in $(kafka_nodes); do
    reserve_port "$node"
    reserve_port "$node-controller"
  done
  if offers_tls; then
    reserve_port kafka-tls
    reserve_port kafka-sasl
  fi
  for node in $(kafka_nodes); do kafka_start_node "$node"; done
}

kafka_start_node() {
  local node=$1 home=$STATE/$1 users=()
  local java=("$JDK/bin/java" -Xmx1g -Djava.net.preferIPv4Stack=true
    -Dorg.slf4j.simpleLogger.showDateTime=true
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd HH:mm:ss.SSS"
    -cp "$DEV/kafka/lib/*")
  if [[ $SERVER_SET != "$DEV" ]]; then java+=("${QUICK_JAVA[@]}"); fi
  mkdir -p "$home"
  if kafka_offers_tls "$node"; then
    install --mode 600 "$CERTIFICATES/server.key" "$home/keystore.pem"
    cat "$CERTIFICATES/server.pem" >>"$home/keystore.pem"
    users=(--add-scram=SCRAM-SHA-{256,512}'=[name=oncebox,password=oncebox-secret]')
  fi
  kafka_properties "$node" >"$home/server.properties"
  if [[ ! -f $home/.formatted ]]; then
    step "init-$node" "creating the data of $node" env --chdir "$home" \
      "${java[@]}" kafka.tools.StorageTool format --cluster-id "$(kafka_cluster_id)" --config server.properties \
      "${users[@]}"
    touch "$home/.formatted"
  fi
  spawn "$node" "$home" "${java[@]}" kafka.Kafka server.properties
}

kafka_await() {
  local node
  for node in $(kafka_nodes); do await_ready "$node" kafka_is_ready "$node"; done
}

kafka_address() {
  local node
  for node in $(kafka_nodes); do echo "127.0.0.1:$(port "$node")"; done | paste -sd,
}

kafka_extras() {
  if ! offers_tls; then return; fi
  TEST_KAFKA_TLS=localhost:$(port kafka-tls)
  TEST_KAFKA_SASL=localhost:$(port kafka-sasl)
  export TEST_KAFKA_TLS TEST_KAFKA_SASL TEST_KAFKA_JAVA=$JDK/bin/java TEST_KAFKA_CLASSPATH="$DEV/kafka/lib/*"
}

kafka_stop() { stop_process kafka TERM; }

kafka_erase() { rm -rf "$STATE/kafka"; }

# The port opens before the broker can serve, so the log has the last word.
kafka_is_ready() {
  is_listening "$(port "$1")" && grep -q 'Kafka Server started' "$LOGS/$1.log"
}

kafka_offers_tls() { offers_tls && [[ $1 == kafka ]]; }

kafka_properties() {
  local node id=0 voters=() plain secure=""
  cat devtools/kafka/server.properties
  for node in $(kafka_nodes); do
    voters+=("$((++id))@127.0.0.1:$(port "$node-controller")")
    if [[ $node == "$1" ]]; then echo "node.id=$id"; fi
  done
  plain=PLAINTEXT://127.0.0.1:$(port "$1")
  if kafka_offers_tls "$1"; then
    cat devtools/kafka-tls.properties
    secure=,SSL://127.0.0.1:$(port kafka-tls),SASL_SSL://127.0.0.1:$(port kafka-sasl)
    # The one name in the server's certificate.
    echo "advertised.listeners=$plain${secure//127.0.0.1/localhost}"
  fi
  echo "listeners=$plain$secure,CONTROLLER://127.0.0.1:$(port "$1-controller")"
  echo "controller.quorum.voters=$(IFS=, && echo "${voters[*]}")"
  printf '%s\n' {default,offsets.topic}".replication.factor=$id" "min.insync.replicas=$((id / 2 + 1))"
}

# 16 bytes in URL-safe base64. The fixed first byte keeps it from starting with a dash.
kafka_cluster_id() {
  local file=$STATE/kafka/cluster-id
  if [[ ! -s $file ]]; then { printf k && head -c 15 /dev/urandom; } | base64 | tr '+/' '-_' | tr -d = >"$file"; fi
  cat "$file"
}
