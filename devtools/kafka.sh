# shellcheck shell=bash
# Kafka: one process that is both broker and KRaft controller.

KAFKA_DATA=$STATE/kafka

kafka_fetch() {
  maven_build kafka "fetching Kafka" dependency:copy-dependencies -DoutputDirectory=lib
}

kafka_start() {
  local java=("$JDK/bin/java" -Xmx1g -Djava.net.preferIPv4Stack=true
    -Dorg.slf4j.simpleLogger.showDateTime=true
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd HH:mm:ss.SSS"
    -cp "$DEV/kafka/lib/*")
  reserve_port kafka
  reserve_port kafka-controller
  if [[ ! -f $KAFKA_DATA/.formatted ]]; then kafka_erase; fi
  mkdir -p "$KAFKA_DATA"
  kafka_properties >"$KAFKA_DATA/server.properties"
  if [[ ! -f $KAFKA_DATA/.formatted ]]; then
    step init-kafka "creating the data of kafka" env --chdir "$KAFKA_DATA" \
      "${java[@]}" kafka.tools.StorageTool format --cluster-id "$(kafka_cluster_id)" --config server.properties
    touch "$KAFKA_DATA/.formatted"
  fi
  spawn kafka "$KAFKA_DATA" "${java[@]}" kafka.Kafka server.properties
}

kafka_await() { await_ready kafka kafka_is_ready; }

kafka_address() { echo "127.0.0.1:$(port kafka)"; }

kafka_stop() { stop_process kafka TERM; }

kafka_erase() { rm -rf "$KAFKA_DATA"; }

# The port opens before the broker can serve, so the log has the last word.
kafka_is_ready() {
  is_listening "$(port kafka)" && grep -q 'Kafka Server started' "$LOGS/kafka.log"
}

kafka_properties() {
  local controller
  controller=127.0.0.1:$(port kafka-controller)
  cat devtools/kafka/server.properties
  echo "listeners=PLAINTEXT://$(kafka_address),CONTROLLER://$controller"
  echo "controller.quorum.voters=1@$controller"
}

# 16 bytes in URL-safe base64. The fixed first byte keeps it from starting with a dash.
kafka_cluster_id() {
  { printf k && head -c 15 /dev/urandom; } | base64 | tr '+/' '-_' | tr -d =
}
