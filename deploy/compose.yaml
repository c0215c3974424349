# `headland stack up` runs this file, and generates the secrets that it requires. See docs/how-to/deploy-with-compose.md.
name: headland

x-service: &service
  restart: unless-stopped
  logging: {driver: json-file, options: {max-size: 10m, max-file: "3"}}

x-headland: &headland
  <<: *service
  image: ${COMPOSE_PROJECT_NAME}-image:local
  pull_policy: never
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# Runs `headland` with the token from `provision`, which has read and write access to the bucket.
x-writer: &writer
  <<: *headland
  entrypoint: [sh, -c, 'export HEADLAND_INFLUX_TOKEN="$$(cat /access/token)"; exec headland "$$@"', sh]
  volumes: ["access:/access:ro"]
  configs:
    - {source: routes, target: /etc/headland-routes.yaml}
    - {source: sensors, target: /etc/headland-sensors.csv}

x-servers: &servers
  HEADLAND_KAFKA: kafka:19092
  HEADLAND_INFLUX_URL: http://influx:8086

x-after-servers: &after-servers
  kafka: {condition: service_healthy}
  influx: {condition: service_healthy}
  provision: {condition: service_completed_successfully}

x-health-timing: &health-timing
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 5m

services:
  kafka:
    <<: *service
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:${STACK_KAFKA_PORT:-9092}:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    stop_grace_period: 60s
    environment:
      CLUSTER_ID: aGVhZGxhbmQta2Fma2EtMQ
      KAFKA_HEAP_OPTS: -Xms128m -Xmx768m
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:${STACK_KAFKA_PORT:-9092},INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1  # fsync before acknowledging, since there is no replica
      KAFKA_OFFSETS_RETENTION_MINUTES: 525600
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 1
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      <<: *health-timing
      # The broker opens this port once it is ready. Kafka's command-line tools would start a JVM at every check.
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/19092"]

  influx:
    <<: *service
    image: influxdb:2.7.12
    ports: ["127.0.0.1:${STACK_INFLUX_PORT:-8086}:8086"]
    volumes: ["influx:/var/lib/influxdb2", "influx-config:/etc/influxdb2"]
    stop_grace_period: 60s
    environment:
      DOCKER_INFLUXDB_INIT_MODE: setup
      DOCKER_INFLUXDB_INIT_ORG: headland
      DOCKER_INFLUXDB_INIT_BUCKET: headland  # mapped to the InfluxQL database of the same name
      DOCKER_INFLUXDB_INIT_USERNAME: admin
      DOCKER_INFLUXDB_INIT_PASSWORD: ${STACK_INFLUX_PASSWORD:?see docs/how-to/deploy-with-compose.md for the secrets}
      DOCKER_INFLUXDB_INIT_ADMIN_TOKEN: ${STACK_INFLUX_TOKEN:?see docs/how-to/deploy-with-compose.md for the secrets}
      INFLUXD_REPORTING_DISABLED: "true"
      INFLUXD_PPROF_DISABLED: "true"
      INFLUXD_LOG_LEVEL: error  # at `info` it logs every query
    healthcheck:
      <<: *health-timing
      # During the initial setup it listens on another port.
      test: [CMD, influx, ping, --host, "http://127.0.0.1:8086"]

  provision:  # builds the image, creates InfluxDB's scoped tokens, writes Grafana's files, and exits
    <<: *headland
    build: {context: "${STACK_SOURCE:-..}", dockerfile: deploy/Dockerfile}
    restart: "no"
    command: [stack, provision, /provisioning, /access/token]
    depends_on:
      influx: {condition: service_healthy}
    environment:
      <<: *servers
      HEADLAND_INFLUX_TOKEN: ${STACK_INFLUX_TOKEN:?see docs/how-to/deploy-with-compose.md for the secrets}
    volumes: ["provisioning:/provisioning", "access:/access"]

  grafana:
    <<: *service
    image: grafana/grafana:12.4.11
    ports: ["127.0.0.1:${STACK_GRAFANA_PORT:-3000}:3000"]
    volumes:
      - grafana:/var/lib/grafana
      - {type: volume, source: provisioning, target: /etc/grafana/provisioning, read_only: true, volume: {nocopy: true}}
    depends_on:
      influx: {condition: service_healthy}
      provision: {condition: service_completed_successfully, restart: true}
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${STACK_GRAFANA_PASSWORD:?see docs/how-to/deploy-with-compose.md for the secrets}
      GF_SECURITY_SECRET_KEY: ${STACK_GRAFANA_KEY:?see docs/how-to/deploy-with-compose.md for the secrets}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/headland/headland-fleet.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_AUTH_ANONYMOUS_ENABLED: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
      GF_SNAPSHOTS_EXTERNAL_ENABLED: "false"
      GF_USERS_ALLOW_SIGN_UP: "false"
    healthcheck:
      <<: *health-timing
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

  worker:
    <<: *writer
    command: [worker]
    deploy: {replicas: "${STACK_WORKERS:-1}"}
    depends_on: *after-servers
    stop_grace_period: 60s
    environment:
      <<: *servers
      HEADLAND_ALERTS:
      HEADLAND_HEARTBEAT_URL:
      HEADLAND_HEARTBEAT_EVERY:
      HEADLAND_KAFKA_PARTITIONS:
      HEADLAND_KAFKA_REPARTITION_GRACE:
      HEADLAND_KAFKA_RETENTION:
      HEADLAND_QUIET_AFTER:
      HEADLAND_RUN_RETENTION:
      HEADLAND_SCHEMA_REGISTRY_PASSWORD:
      HEADLAND_SCHEMA_REGISTRY_URL:
      HEADLAND_SCHEMA_REGISTRY_USERNAME:
      HEADLAND_WEB_URL:
    healthcheck:
      <<: *health-timing
      # A worker listens on no port, so check for an established (01) connection to Kafka's port 19092 (0x4A94).
      test: [CMD, grep, -q, ":4A94 01 ", /proc/net/tcp]

  web:
    <<: *writer
    command: [web, --host, 0.0.0.0, --port, "8470"]
    ports: ["${HEADLAND_WEB_HOST:-127.0.0.1}:${STACK_WEB_PORT:-8470}:8470"]
    depends_on: *after-servers
    stop_grace_period: 30s
    environment:
      <<: *servers
      HEADLAND_ALERTS:
      HEADLAND_KAFKA_PARTITIONS:
      HEADLAND_WEB_SENSORS:
      HEADLAND_WEB_URL:
    healthcheck:
      <<: *health-timing
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8470/healthz')"]

  prefect:  # from Headland's image, so that the server and its client have the same version
    <<: *headland
    entrypoint: [prefect]
    command: [server, start, --host, 0.0.0.0, --port, "4200", --analytics-off]
    ports: ["127.0.0.1:${STACK_PREFECT_PORT:-4200}:4200"]
    volumes: ["prefect:/data"]
    depends_on:
      provision: {condition: service_completed_successfully}
    environment:
      PREFECT_HOME: /data
      PREFECT_UI_STATIC_DIRECTORY: /data/ui
      PREFECT_UI_API_URL: /api
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://127.0.0.1:${STACK_PREFECT_PORT:-4200}
    healthcheck:
      <<: *health-timing
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:4200/api/health')"]

  schedule:
    <<: *writer
    command: [schedule, all, /scenarios]
    depends_on:
      <<: *after-servers
      prefect: {condition: service_healthy}
    environment:
      <<: *servers
      PREFECT_API_URL: http://prefect:4200/api
      HEADLAND_ALERTS:
      HEADLAND_CRON:
      HEADLAND_TIMEZONE:
      PREFECT_RUNNER_SERVER_ENABLE: "true"
      PREFECT_RUNNER_SERVER_HOST: 127.0.0.1
      PREFECT_RUNNER_SERVER_MISSED_POLLS_TOLERANCE: 6
    healthcheck:
      <<: *health-timing
      # This fails if Prefect's runner has not polled for scheduled runs in the last minute.
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8080/health')"]

  demo:
    <<: *headland
    command: [stack, demo, --touch, /data/published]
    profiles: [demo]
    depends_on: *after-servers
    environment:
      HEADLAND_KAFKA: kafka:19092
      HEADLAND_KAFKA_PARTITIONS:
    healthcheck:
      <<: *health-timing
      test: [CMD-SHELL, "find /data/published -mmin -3 | grep -q ."]

configs:
  routes:
    content: ${STACK_ROUTES:-none}
  sensors:
    content: ${STACK_WEB_SENSORS:-none}

volumes:
  kafka:
  influx:
  influx-config:
  grafana:
  provisioning:
  access:
  prefect:
