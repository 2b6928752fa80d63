# Kafka, Redis, a trainer, two workers, a monitor, the loop and the dashboard, for a
# synthetic bookshop. See docs/local.md.
name: needrate

x-needrate: &needrate
  build: .
  restart: unless-stopped
  # It holds the tables, the token, the loop's ratings, and the workers' cache and outbox.
  volumes: ["shop:/home/needrate"]
  environment:
    NEEDRATE_KAFKA: kafka:19092
    NEEDRATE_REDIS: redis://redis:6379/0
    NEEDRATE_TOKEN: ${NEEDRATE_TOKEN:-}
  entrypoint:
    - sh
    - -ec
    - |
      [ -n "$$NEEDRATE_TOKEN" ] || NEEDRATE_TOKEN=$$(cat token)
      export NEEDRATE_TOKEN
      exec needrate "$$@"
    - needrate
  depends_on:
    trainer: {condition: service_completed_successfully}

x-kafka-image: &kafka-image apache/kafka:4.1.0

services:
  kafka:
    image: *kafka-image
    restart: unless-stopped
    volumes: ["kafka:/var/lib/kafka/data"]
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --list
      interval: 5s
      timeout: 20s
      retries: 20

  input-topic:
    image: *kafka-image
    command: >-
      /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092
      --create --if-not-exists --topic customer-profiles --partitions 4
    depends_on:
      kafka: {condition: service_healthy}

  redis:
    image: redis:8
    command: redis-server --appendonly yes --maxmemory-policy noeviction
    restart: unless-stopped
    volumes: ["redis:/data"]
    ports: ["127.0.0.1:6379:6379"]
    healthcheck:
      test: redis-cli ping | grep -q PONG  # It exits with 0 while it is still loading, too.
      interval: 2s
      retries: 20

  # Each `up` runs this again, so each step is done only if its result is missing.
  trainer:
    <<: *needrate
    restart: "no"
    entrypoint: ["sh", "-ec"]
    command:
      - |
        umask 077
        [ -s token ] || od -An -N16 -tx1 /dev/urandom | tr -d ' ' > token
        if [ ! -d shop ]; then
          rm -rf shop.draft
          needrate sample --shop shop.draft --rows 6000
          mv shop.draft shop
        fi
        tables="shop/ratings.csv --product-table shop/products.csv --customer-table shop/customers.csv"
        if ! needrate versions books; then
          rm -f loaded
          needrate train $$tables --rating stars --product book --customer customer --time time --tags genres --publish books
        fi
        [ -e loaded ] || needrate load books $$tables
        touch loaded
    depends_on:
      input-topic: {condition: service_completed_successfully}
      redis: {condition: service_healthy}

  worker:
    <<: *needrate
    command: serve books --remember --explore 0.05
    deploy: {replicas: 2}
    stop_grace_period: 15s

  monitor:
    <<: *needrate
    command: monitor books --remember

  loop:
    <<: *needrate
    entrypoint: ["sh", "-c"]
    command:
      - |
        tables="shop/ratings.csv --product-table shop/products.csv --customer-table shop/customers.csv"
        while sleep 3600; do needrate retrain books $$tables --data ratings; done
    init: true

  dashboard:
    <<: *needrate
    command: dashboard books --http-host 0.0.0.0
    ports: ["127.0.0.1:8050:8050"]

volumes:
  kafka:
  redis:
  shop:
