# A whole trial plant on one machine: see docs/deploy.md. Every port is published on loopback only.
name: furnacewatch

x-furnacewatch: &furnacewatch
  image: furnacewatch:0.3.1
  pull_policy: never
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    FURNACEWATCH_SCRAPE_TOKEN: ${FURNACEWATCH_SCRAPE_TOKEN:?set it in .env, see docs/deploy.md}

x-after-setup: &after-setup
  read_only: true
  tmpfs: [/tmp]
  volumes: ["state:/var/lib/furnacewatch"]
  restart: unless-stopped
  depends_on:
    setup: {condition: service_completed_successfully}
    kafka: {condition: service_healthy}

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 20s
      timeout: 20s
      start_period: 60s

  setup:
    <<: *furnacewatch
    pull_policy: build
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    entrypoint: [sh, /setup/setup.sh, /setup/site.yaml, /run/secrets/admin_password]
    secrets: [admin_password]
    volumes:
      - state:/var/lib/furnacewatch
      - ./setup.sh:/setup/setup.sh:ro
      - ./site.yaml:/setup/site.yaml:ro

  furnacewatch:
    <<: [*furnacewatch, *after-setup]
    command: [run, --config, config.yaml]
    ports: ["127.0.0.1:8750:8750"]
    stop_grace_period: 2m
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8750/healthz')"]
      start_period: 60s

  simulator:
    <<: [*furnacewatch, *after-setup]
    command: [simulate, --config, config.yaml]

  prometheus:
    image: prom/prometheus:v3.13.1
    restart: unless-stopped
    command: [--config.file=/etc/furnacewatch/prometheus.yaml, --storage.tsdb.path=/prometheus]
    ports: ["127.0.0.1:9090:9090"]
    secrets: [scrape_token]
    volumes:
      - ../prometheus:/etc/furnacewatch:ro
      - prometheus:/prometheus

  alertmanager:
    image: prom/alertmanager:v0.34.1
    restart: unless-stopped
    command: [--config.file=/etc/furnacewatch/alertmanager.yaml, --storage.path=/alertmanager]
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ../prometheus:/etc/furnacewatch:ro
      - alertmanager:/alertmanager

  grafana:
    image: grafana/grafana:13.2.3
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${FURNACEWATCH_ADMIN_PASSWORD:?set it in .env, see docs/deploy.md}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/furnacewatch/plant.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      # Not provisioning/alerting: Prometheus has the same rules, so each alert would come twice.
      - ../grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ../grafana/dashboards:/etc/grafana/dashboards/furnacewatch:ro
      - grafana:/var/lib/grafana

secrets:
  admin_password: {environment: FURNACEWATCH_ADMIN_PASSWORD}
  scrape_token: {environment: FURNACEWATCH_SCRAPE_TOKEN}

volumes:
  alertmanager:
  grafana:
  kafka:
  prometheus:
  state:
