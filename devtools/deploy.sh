# shellcheck shell=bash
# Checks the Dockerfile, the manifests, the Compose file and the dashboard, without a container engine or a cluster.

# Pinned, since each release of a linter brings new rules.
DEPLOY_PACKAGES=(docker-compose=5.5.1 etcd=3.4.16 kubernetes-client=1.34.3 kubernetes-server=1.34.3 trivy=0.70.0)
DEPLOY_TOOLS=$TOOLS/deploy-$(cksum <<<"${DEPLOY_PACKAGES[*]}" | cut -d' ' -f1)
DEPLOY_WORK=$STATE/deploy
DASHBOARD=monitoring/dashboard.json
TRIVY_EXCEPTIONS=(
  DS-0026  # No HEALTHCHECK: most of the image's commands serve nothing.
  KSV-0011 # No CPU limit: it would only slow a drain.
  KSV-0110 # No namespace: that is the user's to choose.
)
# Every process reports these for the whole database.
DATABASE_GAUGES='outbox_(queue_|scheduled_(waiting|overdue)|alerts_)|consumer_(keys_|dead_letters|losses|paused)'

need_deploy_tools() {
  need_program curl
  need_program jq
  conda_install "$DEPLOY_TOOLS" "Kubernetes, Compose or Trivy" \
    "conda create -c conda-forge -p $DEPLOY_TOOLS ${DEPLOY_PACKAGES[*]} && touch $DEPLOY_TOOLS/.installed" \
    "${DEPLOY_PACKAGES[@]}"
}

# A configuration of its own keeps it away from the user's clusters.
own_kubectl() { KUBECONFIG=$DEPLOY_WORK/kubeconfig "$DEPLOY_TOOLS/bin/kubectl" --cache-dir "$DEPLOY_WORK/kube" "$@"; }

local_get() { curl --disable --silent --show-error --fail --noproxy '*' --max-time 10 "$@"; }

render_deployment() {
  rm -rf "$DEPLOY_WORK"
  mkdir -p "$DEPLOY_WORK"
  own_kubectl kustomize deploy/kubernetes >"$DEPLOY_WORK/kubernetes.yaml"
  # An empty patch is kubectl's way to convert YAML without a server.
  own_kubectl patch --local --filename "$DEPLOY_WORK/kubernetes.yaml" --type merge --patch '{}' --output json |
    jq --slurp 'INDEX(.kind)' >"$DEPLOY_WORK/kubernetes.json"
  "$DEPLOY_TOOLS/bin/docker-compose" --file deploy/compose.yaml config --format json >"$DEPLOY_WORK/compose.json"
}

# refuse <file> <jq arguments...>: fails with the complaints that the jq program prints, if it prints any.
refuse() {
  local complaints
  complaints=$(jq --raw-output "${@:2}" "$1")
  [[ -z $complaints ]] || die "$complaints"
}

# Prints the panels' queries as Grafana would send them, each with the labels that its legend names.
dashboard_queries() {
  jq --compact-output '
    def expand: gsub("\\$job"; "oncebox") | gsub("\\$consumer"; "user-service") | gsub("\\$__rate_interval"; "1m");
    (.. | objects | select(.targets) | .title as $title | .targets[]
      | {$title, expr: (.expr | expand), labels: [.legendFormat // "" | scan("{{(\\w+)}}")[]]}),
    (.templating.list[] | select(.type == "query") | .name as $title
      | (.query | capture("^label_values\\((?<expr>.+), (?<name>\\w+)\\)$")) // error("\($title) is no label_values")
      | {$title, expr: (.expr | expand), labels: [.name]})' "$DASHBOARD"
}

lint_deployment() (
  locked need_deploy_tools
  locked need_promtool
  locked need_program openssl
  render_deployment
  lint_with_trivy Dockerfile
  lint_build_context
  lint_with_trivy "$DEPLOY_WORK/kubernetes.yaml"
  lint_compose
  lint_dashboard
  trap 'kill_process deploy-apiserver; kill_process deploy-etcd' EXIT
  lint_with_api_server
)

# shellcheck disable=SC2016 # The variables are jq's.
lint_with_trivy() {
  printf '%s\n' "${TRIVY_EXCEPTIONS[@]}" >"$DEPLOY_WORK/trivyignore"
  step trivy "linting ${1##*/} with Trivy" "$DEPLOY_TOOLS/bin/trivy" config --cache-dir "$DEPLOY_WORK/trivy" \
    --skip-check-update --skip-version-check --disable-telemetry --ignorefile "$DEPLOY_WORK/trivyignore" \
    --format json --output "$DEPLOY_WORK/trivy.json" "$1"
  # Trivy passes over a file that it cannot parse.
  refuse "$DEPLOY_WORK/trivy.json" --arg file "${1##*/}" '
    (select([.Results[]?.MisconfSummary.Successes] | add | not) | "Trivy cannot read \($file)"),
    (.Results[]?.Misconfigurations[]? | "\($file): \(.ID): \(.Message)")'
}

# .dockerignore excludes everything, and then names these.
build_context() { sed -n 's/^!//p' .dockerignore; }

lint_build_context() {
  mkdir "$DEPLOY_WORK/context"
  build_context | tar --create --files-from - | tar --extract --directory "$DEPLOY_WORK/context"
  # Like `build`, and unlike `metadata` or `tree`, `fetch` refuses a target whose file is missing.
  step build-context "resolving the workspace from the files that .dockerignore keeps" \
    cargo fetch --locked --target "$(rustc --print host-tuple)" --manifest-path "$DEPLOY_WORK/context/Cargo.toml"
}

lint_compose() {
  local source
  refuse "$DEPLOY_WORK/compose.json" \
    '.services[].ports[]? | select(.host_ip != "127.0.0.1") | "Compose publishes \(.published) beyond loopback"'
  # Docker would mount an empty folder in place of a missing file.
  while read -r source; do
    [[ -f $source ]] || die "Compose mounts $source, which is missing"
  done < <(jq --raw-output '.services[].volumes[]? | select(.type == "bind").source' "$DEPLOY_WORK/compose.json")
  promtool check config deploy/compose/prometheus.yml
}

# shellcheck disable=SC2016 # The variables are jq's.
lint_dashboard() {
  refuse "$DASHBOARD" --arg gauges "$DATABASE_GAUGES" '
    [.. | objects | select(.gridPos)]
    | (group_by(.id)[] | select(length > 1) | "panels share the id \(.[0].id)"),
      (.[] | select(.type != "row") | "panel \(.title) " + (
        (select(.description | not) | "has no description"),
        (select(.fieldConfig.defaults.unit | not) | "has no unit"),
        (select(.datasource.uid != "${datasource}") | "ignores $datasource"),
        (.targets[].expr
          | (select(contains("job=~\"$job\"") | not) | "ignores $job"),
            (select(gsub("max( by \\([^)]*\\) )?\\(\\w+"; "") | test($gauges)) | "must take the max of its gauge"))))'
  # As rules, since that is how promtool parses PromQL.
  dashboard_queries | jq --slurp '{groups: [{name: "dashboard", rules: map({record: "query", expr})}]}' \
    >"$DEPLOY_WORK/dashboard-queries.yml"
  promtool check rules --lint none "$DEPLOY_WORK/dashboard-queries.yml"
}

# Kubernetes' own validation, and its strictest Pod Security level. With no nodes or controllers, nothing is started.
lint_with_api_server() {
  local name etcd peer token
  for name in etcd etcd-peer apiserver; do reserve_port "deploy-$name"; done
  etcd=http://127.0.0.1:$(port deploy-etcd)
  peer=http://127.0.0.1:$(port deploy-etcd-peer)
  token=$(openssl rand -hex 16)
  echo "$token,lint,lint,system:masters" >"$DEPLOY_WORK/tokens.csv"
  step deploy-key "making a key for kube-apiserver" openssl genrsa -out "$DEPLOY_WORK/accounts.key" 2048
  spawn deploy-etcd "$DEPLOY_WORK" "$DEPLOY_TOOLS/bin/etcd" --listen-client-urls "$etcd" \
    --advertise-client-urls "$etcd" --listen-peer-urls "$peer"
  await_ready deploy-etcd local_get "$etcd/health"
  spawn deploy-apiserver "$DEPLOY_WORK" "$DEPLOY_TOOLS/bin/kube-apiserver" --etcd-servers "$etcd" \
    --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port "$(port deploy-apiserver)" \
    --endpoint-reconciler-type none --cert-dir . --token-auth-file tokens.csv --service-account-issuer lint \
    --service-account-key-file accounts.key --service-account-signing-key-file accounts.key
  local kubectl=(own_kubectl --server "https://127.0.0.1:$(port deploy-apiserver)" --token "$token"
    --certificate-authority "$DEPLOY_WORK/apiserver.crt" --namespace lint --warnings-as-errors)
  await_ready deploy-apiserver "${kubectl[@]}" get --raw /readyz
  "${kubectl[@]}" create --filename - <<<'{"apiVersion": "v1", "kind": "Namespace",
    "metadata": {"name": "lint", "labels": {"pod-security.kubernetes.io/warn": "restricted"}}}'
  "${kubectl[@]}" apply --validate=strict --kustomize deploy/kubernetes
}

# Runs what the manifests and the Compose file would run, outside containers, and asks Prometheus each query of the
# dashboard. The servers must be up, and the CLI and the examples built.
check_deployment() (run_deployment)

run_deployment() {
  local separator='?'
  locked need_deploy_tools
  locked need_program prometheus
  locked need_psql
  DEPLOY_BUILD=$(realpath "${CARGO_TARGET_DIR:-target}/debug")
  DEPLOY_NAME=oncebox_deploy_$(date +%s)_$$
  if [[ $DATABASE_URL == *\?* ]]; then separator='&'; fi
  DATABASE_URL+=${separator}options=-csearch_path%3D$DEPLOY_NAME
  render_deployment
  check_build_inputs
  trap clean_up_deployment EXIT
  deploy_sql "CREATE SCHEMA $DEPLOY_NAME"
  start_manifests
  start_compose
  start_traffic
  check_dashboard
}

deploy_sql() { psql "$DATABASE_URL" --no-psqlrc --quiet --command "SET client_min_messages = warning; $1"; }

clean_up_deployment() {
  local name
  for name in prometheus consumer ui compose-relay relay; do stop_process "deploy-$name" TERM; done
  deploy_sql "DROP SCHEMA IF EXISTS $DEPLOY_NAME CASCADE"
  # A Kafka of the user's own comes without these tools, and keeps the topics.
  if [[ -v TEST_KAFKA_JAVA && -e $DEPLOY_WORK/has-topics ]]; then
    step deploy-topics "deleting the topics" "$TEST_KAFKA_JAVA" "${QUICK_JAVA[@]}" -cp "$TEST_KAFKA_CLASSPATH" \
      org.apache.kafka.tools.TopicCommand --bootstrap-server "$KAFKA_BROKERS" --delete --if-exists \
      --topic "$DEPLOY_NAME(-.*)?"
  fi
}

# Cargo lists each file that went into the binary, also through include_str.
check_build_inputs() {
  local missing
  missing=$(jq --raw-input --raw-output --arg root "$ROOT/" --arg kept "$(build_context)" '
    [scan("(?:\\\\ |\\S)+") | gsub("\\\\ "; " ") | ltrimstr($root)][1:][]
    | until(test("[^/]+/\\.\\./") | not; sub("[^/]+/\\.\\./"; ""))
    | select(. as $file | any($kept | splits("\n"); . as $path | "\($file)/" | startswith("\($path)/")) | not)' \
    "$DEPLOY_BUILD/oncebox.d")
  [[ -z $missing ]] || die "the build needs files that .dockerignore excludes: $missing"
}

# container_command <name> <{args, env, port} as JSON>
# Sets CONTAINER to that command, with our servers for those that it names, and a port of its own on loopback.
container_command() {
  local words
  reserve_port "deploy-$1"
  words=$(jq --raw-output --arg program "$DEPLOY_BUILD/oncebox" --arg address "127.0.0.1:$(port "deploy-$1")" '
    "0.0.0.0:\(.port)" as $exposed
    | (.env | to_entries[] | "\(.key)=\(
        if .key | IN("DATABASE_URL", "KAFKA_BROKERS", "SCHEMA_REGISTRY_URL") then $ENV[.key] else .value end)"),
      $program,
      (.args[] | if . == $exposed then $address elif test(":\\d+$") then error("\(.) is not \($exposed)") else . end)
    ' <<<"$2")
  mapfile -t CONTAINER <<<"$words"
  CONTAINER=(env -u DATABASE_URL -u KAFKA_BROKERS -u SCHEMA_REGISTRY_URL "${CONTAINER[@]}")
}

# pod_container <kind>: its Secret is in a folder of ours.
pod_container() {
  jq --arg kind "$1" --arg folder "$DEPLOY_WORK" '
    .ConfigMap as $settings | .[$kind].spec.template | .metadata.annotations["prometheus.io/port"] as $port
    | .spec | .containers[0] as $container | $container.volumeMounts[0] as $mount
    | (.volumes[] | select(.name == $mount.name).secret.secretName) as $secret
    | {args: $container.args, $port, env: (
        if $container.envFrom[0].configMapRef.name == $settings.metadata.name then $settings.data else {} end
        + ($container.env // [] | from_entries) | map_values(sub("^\($mount.mountPath)/"; "\($folder)/\($secret)/")))}
    ' "$DEPLOY_WORK/kubernetes.json"
}

start_manifests() {
  local paths path
  # The Secret that docs/deploying.md creates.
  mkdir "$DEPLOY_WORK/oncebox"
  printf %s "$DATABASE_URL" >"$DEPLOY_WORK/oncebox/database-url"
  container_command migrate "$(pod_container Job)"
  step deploy-migrate "running the Job's command" "${CONTAINER[@]}"
  say "starting the Deployment's command"
  container_command relay "$(pod_container Deployment)"
  spawn deploy-relay . "${CONTAINER[@]}"
  paths=$(jq --raw-output '.Deployment.spec.template | .metadata.annotations["prometheus.io/port"] as $port
    | .spec.containers[0] | [.ports[] | select("\(.containerPort)" == $port) | .name, .containerPort] as $served
    | (.livenessProbe, .readinessProbe).httpGet
    | if .port | IN($served[]) then .path else error("the probe of \(.path) is not on port \($port)") end
    ' "$DEPLOY_WORK/kubernetes.json")
  await_ready deploy-relay local_get "http://127.0.0.1:$(port deploy-relay)/readyz"
  for path in $paths; do
    local_get --retry 3 "http://127.0.0.1:$(port deploy-relay)$path" >/dev/null || die "the probe of $path fails"
  done
}

# compose_container <service> [port, unless it publishes one]
compose_container() {
  jq --arg name "$1" --arg port "${2:-}" \
    '.services[$name] | {args: .command, env: .environment, port: (.ports[0].target // $port)}' \
    "$DEPLOY_WORK/compose.json"
}

start_compose() {
  local scraped
  scraped=$(sed -n 's/.*- relay://p' deploy/compose/prometheus.yml)
  container_command migrate "$(compose_container migrate)"
  step deploy-migrate "running Compose's commands" "${CONTAINER[@]}"
  container_command compose-relay "$(compose_container relay "$scraped")"
  spawn deploy-compose-relay . "${CONTAINER[@]}"
  container_command ui "$(compose_container ui)"
  # On loopback the page would start without one.
  [[ ${CONTAINER[*]} == *ONCEBOX_UI_TOKEN=* ]] || die "Compose gives the page no token"
  spawn deploy-ui . "${CONTAINER[@]}"
  await_ready deploy-compose-relay local_get "http://127.0.0.1:$(port deploy-compose-relay)/readyz"
  await_ready deploy-ui local_get "http://127.0.0.1:$(port deploy-ui)/"
}

registration() { "$DEPLOY_BUILD/examples/registration" "$@" --topic "$DEPLOY_NAME"; }

start_traffic() {
  local name targets=()
  touch "$DEPLOY_WORK/has-topics"
  step deploy-setup "starting a consumer and Prometheus" registration setup
  reserve_port deploy-consumer
  reserve_port deploy-prometheus
  spawn deploy-consumer . env ONCEBOX_CONSUMER__RETRY_DELAYS_MS=100 ONCEBOX_ALERTS__CHECK_INTERVAL_MS=1000 \
    "$DEPLOY_BUILD/examples/registration" consume --topic "$DEPLOY_NAME" --listen "127.0.0.1:$(port deploy-consumer)"
  for name in relay compose-relay consumer; do targets+=("127.0.0.1:$(port "deploy-$name")"); done
  jq --null-input '{global: {scrape_interval: "1s"},
    scrape_configs: [{job_name: "oncebox", static_configs: [{targets: $ARGS.positional}]}]}' \
    --args "${targets[@]}" >"$DEPLOY_WORK/prometheus.yml"
  spawn deploy-prometheus "$DEPLOY_WORK" prometheus --config.file prometheus.yml \
    --web.listen-address "127.0.0.1:$(port deploy-prometheus)"
  await_ready deploy-consumer local_get "http://127.0.0.1:$(port deploy-consumer)/readyz"
  await_ready deploy-prometheus local_get "http://127.0.0.1:$(port deploy-prometheus)/-/ready"
}

# has_data <{expr, labels} as JSON>: a quantile of no samples is NaN, which draws nothing.
has_data() {
  local_get "http://127.0.0.1:$(port deploy-prometheus)/api/v1/query" \
    --data-urlencode "query=$(jq --raw-output .expr <<<"$1")" |
    jq --exit-status --argjson query "$1" \
      'any(.data.result[]; .value[1] != "NaN" and $query.labels - (.metric | keys) == [])' >/dev/null
}

check_dashboard() {
  local queries query waiting total deadline=$((SECONDS + 90))
  dashboard_queries >"$DEPLOY_WORK/queries"
  mapfile -t waiting <"$DEPLOY_WORK/queries"
  total=${#waiting[@]}
  ((total > 0)) || die "$DASHBOARD has no queries"
  waiting+=('{"title": "the failures", "expr": "consumer_dead_letters > 0", "labels": []}')
  while ((${#waiting[@]} > 0)); do
    ((SECONDS < deadline)) || die "no data, or a legend's label is missing, for:" "$(printf '\n%s' "${waiting[@]}")"
    # In each round, since a rate needs a rise between two scrapes. The second is retried, and the last two end as FAIL.
    registration request "$SECONDS@example.com" "$SECONDS@example.com" nobody >/dev/null
    sleep 1
    queries=("${waiting[@]}")
    waiting=()
    for query in "${queries[@]}"; do has_data "$query" || waiting+=("$query"); done
  done
  say "all $total queries of $DASHBOARD return data"
}
