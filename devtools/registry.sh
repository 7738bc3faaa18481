# shellcheck shell=bash
# Apicurio Registry, through its Confluent-compatible API. It keeps its schemas in memory.

registry_fetch() {
  need_program curl
  maven_build registry "building the schema registry, which takes a minute or two" package
}

registry_start() {
  reserve_port registry
  spawn registry "$DEV/registry" "$JDK/bin/java" -Xmx512m -Djava.net.preferIPv4Stack=true \
    -Dquarkus.http.host=127.0.0.1 -Dquarkus.http.port="$(port registry)" \
    -Dquarkus.oidc.tenant-enabled=false -jar target/quarkus-app/quarkus-run.jar
}

# Apicurio checks no compatibility until told to; Confluent's registry defaults to BACKWARD.
registry_await() {
  await_ready registry curl --disable --silent --fail --noproxy '*' --max-time 10 \
    --request PUT --header 'Content-Type: application/vnd.schemaregistry.v1+json' \
    --data '{"compatibility": "BACKWARD"}' "$(registry_address)/config"
}

registry_address() { echo "http://127.0.0.1:$(port registry)/apis/ccompat/v6"; }

registry_stop() { stop_process registry TERM; }
