# Kafka, Redis, and `needrate up` for a synthetic bookshop. See docs/guides/running.md.
name: needrate

services:
  shop:
    build: .
    restart: unless-stopped
    init: true
    stop_grace_period: 30s
    volumes: ["shop:/home/needrate"]
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:8050:8050"]
    environment:
      NEEDRATE_KAFKA: kafka:19092
      NEEDRATE_REDIS: redis://redis:6379/0
      NEEDRATE_TOKEN: ${NEEDRATE_TOKEN:-}
      NEEDRATE_HTTP_HOST: 0.0.0.0
    entrypoint: ["sh", "-ec"]
    # `up` trains only on tables that it has not had before.
    command:
      - |
        if [ ! -d shop ]; then
          rm -rf shop.draft
          needrate sample --shop shop.draft --rows 6000
          mv shop.draft shop
        fi
        exec needrate up books shop/ratings.csv --data data --http-port 8080 --dashboard-port 8050 \
          --product-table shop/products.csv --customer-table shop/customers.csv \
          --rating stars --product book --customer customer --time time --tags genres
    depends_on:
      kafka: {condition: service_healthy}
      redis: {condition: service_healthy}

  kafka:
    image: apache/kafka:4.1.0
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
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
      KAFKA_LOG_RETENTION_BYTES: 268435456  # Of each of four partitions.
      KAFKA_LOG_SEGMENT_BYTES: 67108864
    healthcheck:
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092 --list
      interval: 5s
      timeout: 20s
      retries: 20

  redis:
    image: redis:8
    command: redis-server --appendonly yes --appendfsync always --maxmemory-policy noeviction
    restart: unless-stopped
    volumes: ["redis:/data"]
    ports: ["127.0.0.1:6379:6379"]
    healthcheck:
      test: redis-cli ping | grep -q PONG  # It exits with 0 while it is still loading, too.
      interval: 2s
      retries: 20

volumes:
  kafka:
  redis:
  shop:
