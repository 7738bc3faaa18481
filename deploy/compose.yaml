# oncebox and its servers on one machine, for development: the passwords are public. See docs/deploying.md.
name: oncebox

x-oncebox: &oncebox
  build: ..
  read_only: true
  environment: &servers
    DATABASE_URL: postgres://oncebox:oncebox@postgres:5432/oncebox
    KAFKA_BROKERS: kafka:19092
    SCHEMA_REGISTRY_URL: http://registry:8081

services:
  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: oncebox
      POSTGRES_PASSWORD: oncebox
    ports: ["127.0.0.1:5432:5432"]
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      # Over TCP, since the server that runs during the first set-up answers on the socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, oncebox]
      interval: 5s
      start_period: 1m

  kafka:
    image: apache/kafka:4.1.1
    environment:
      CLUSTER_ID: b25jZWJveC1jb21wb3NlIQ
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      # A broker tells its clients where to connect, and that differs between the host and the containers.
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:19092,CONTROLLER://:29093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,CONTAINERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:29093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      start_period: 1m

  # It keeps its schemas in Kafka, so their ids last as long as the records that name them.
  registry:
    image: confluentinc/cp-schema-registry:8.1.0
    environment:
      SCHEMA_REGISTRY_HOST_NAME: registry
      SCHEMA_REGISTRY_LISTENERS: http://0.0.0.0:8081
      SCHEMA_REGISTRY_KAFKASTORE_BOOTSTRAP_SERVERS: PLAINTEXT://kafka:19092
    ports: ["127.0.0.1:8081:8081"]
    healthcheck:
      # With bash alone, so as not to depend on curl being in the image.
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/8081"]
      interval: 5s
      start_period: 1m
    depends_on:
      kafka: {condition: service_healthy}

  migrate:
    <<: *oncebox
    command: [migrate]
    depends_on:
      postgres: {condition: service_healthy}

  relay:
    <<: *oncebox
    command: [relay, --listen, "0.0.0.0:9464"]
    restart: on-failure
    depends_on:
      migrate: {condition: service_completed_successfully}
      kafka: {condition: service_healthy}

  ui:
    <<: *oncebox
    command: [ui, --listen, "0.0.0.0:8686"]
    environment:
      <<: *servers
      ONCEBOX_UI_TOKEN: oncebox
    ports: ["127.0.0.1:8686:8686"]
    depends_on:
      migrate: {condition: service_completed_successfully}
      registry: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    extra_hosts: ["host.docker.internal:host-gateway"]
    volumes:
      - ./compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/rules.yml:/monitoring/rules.yml:ro

  grafana:
    image: grafana/grafana:12.3.1
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /monitoring/dashboard.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./compose/grafana-datasource.yml:/etc/grafana/provisioning/datasources/oncebox.yml:ro
      - ./compose/grafana-dashboard.yml:/etc/grafana/provisioning/dashboards/oncebox.yml:ro
      - ../monitoring/dashboard.json:/monitoring/dashboard.json:ro

volumes:
  postgres:
  kafka:
