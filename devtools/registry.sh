# shellcheck shell=bash
# Apicurio Registry, through its Confluent-compatible API. It keeps its schemas in memory.

registry_fetch() {
  need_program curl
  maven_build registry "building the schema registry, which takes a minute or two" package
}

registry_start() {
  reserve_port registry
  # One request at a time: registrations that overlap corrupt its in-memory store.
  spawn registry "$DEV/registry" "$JDK/bin/java" -Xmx512m "${QUICK_JAVA[@]}" -Djava.net.preferIPv4Stack=true \
    -Dquarkus.http.host=127.0.0.1 -Dquarkus.http.port="$(port registry)" \
    -Dquarkus.thread-pool.max-threads=1 -Dquarkus.oidc.tenant-enabled=false -jar target/quarkus-app/quarkus-run.jar
}

# Apicurio checks no compatibility until told to; Confluent's registry defaults to BACKWARD.
registry_await() {
  await_ready registry registry_request PUT config '{"compatibility": "BACKWARD"}'
  # Its first registration takes seconds, which would hold up those behind it.
  await_ready registry registry_request POST subjects/warm-up/versions '{"schema": "\"string\""}'
}

# registry_request <method> <path> <body>
registry_request() {
  curl --disable --silent --fail --noproxy '*' --max-time 30 --request "$1" \
    --header 'Content-Type: application/vnd.schemaregistry.v1+json' --data "$3" "$(registry_address)/$2"
}

registry_address() { echo "http://127.0.0.1:$(port registry)/apis/ccompat/v6"; }

registry_stop() { stop_process registry TERM; }
