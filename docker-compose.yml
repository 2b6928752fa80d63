# Kafka, Redis, a trainer, two workers, a monitor, the loop and the dashboard, for a
# synthetic bookshop. See docs/local.md.
name: needrate

x-needrate: &needrate
  build: .
  environment:
    NEEDRATE_KAFKA: kafka:19092
    NEEDRATE_REDIS: redis://redis:6379/0
    NEEDRATE_TOKEN: ${NEEDRATE_TOKEN:-}

x-kafka-image: &kafka-image apache/kafka:4.1.0

services:
  kafka:
    image: *kafka-image
    ports: ["127.0.0.1:9092:9092"]
    environment:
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
    command: redis-server --appendonly yes
    ports: ["127.0.0.1:6379:6379"]
    healthcheck:
      test: redis-cli ping
      interval: 2s
      retries: 20

  trainer:
    <<: *needrate
    volumes: ["shop:/home/needrate"]
    entrypoint: ["sh", "-ec"]
    command:
      - |
        needrate sample --shop shop --rows 6000
        if needrate versions books; then exit; fi  # The loop may have a better one live by now.
        tables="shop/ratings.csv --product-table shop/products.csv --customer-table shop/customers.csv"
        needrate train $$tables --rating stars --product book --customer customer --time time --tags genres --publish books
        needrate load books $$tables
    depends_on:
      redis: {condition: service_healthy}

  worker:
    <<: *needrate
    command: serve books --remember --explore 0.05
    restart: unless-stopped
    deploy: {replicas: 2}
    depends_on:
      input-topic: {condition: service_completed_successfully}
      redis: {condition: service_healthy}

  monitor:
    <<: *needrate
    command: monitor books --remember
    restart: unless-stopped
    depends_on:
      input-topic: {condition: service_completed_successfully}
      redis: {condition: service_healthy}

  loop:
    <<: *needrate
    volumes: ["shop:/home/needrate"]
    entrypoint: ["sh", "-c"]
    command:
      - |
        tables="shop/ratings.csv --product-table shop/products.csv --customer-table shop/customers.csv"
        while sleep 3600; do needrate retrain books $$tables --data ratings; done
    init: true
    restart: unless-stopped
    depends_on:
      trainer: {condition: service_completed_successfully}
      monitor: {condition: service_started}

  dashboard:
    <<: *needrate
    command: dashboard books --http-host 0.0.0.0
    ports: ["127.0.0.1:8050:8050"]
    depends_on:
      trainer: {condition: service_completed_successfully}

volumes:
  shop:
