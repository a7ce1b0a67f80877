# PostgreSQL, Debezium, Kafka and tarn on one machine, with a shop that keeps trading. See docs/install.md.
#
#   docker compose up -d --build
#   docker compose exec tarn tarn sql 'SELECT status, count(*) FROM orders GROUP BY 1'
#   docker compose down -v
name: tarn

services:
  postgres:
    image: postgres:17.6
    command: [postgres, -c, wal_level=logical]
    environment: {POSTGRES_DB: shop, POSTGRES_PASSWORD: change-me}
    volumes:
      - ./shop.sql:/docker-entrypoint-initdb.d/shop.sql:ro
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which opens only once shop.sql has run.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres]
      interval: 2s
      retries: 60

  shop:
    image: postgres:17.6
    init: true
    command: [bash, -c, "while true; do echo 'CALL trade();'; sleep 0.1; done | psql -q -v ON_ERROR_STOP=1"]
    environment: {PGHOST: postgres, PGUSER: postgres, PGPASSWORD: change-me, PGDATABASE: shop}
    restart: on-failure
    depends_on:
      postgres: {condition: service_healthy}

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:9092", --list]
      interval: 10s
      timeout: 30s
      retries: 12

  # A standalone worker takes the connector's file as it is, but for the database's host.
  debezium:
    image: quay.io/debezium/connect:3.7.1.Final
    entrypoint: [bash, -ec]
    command:
      - |
        sed 's/^database.hostname=.*/database.hostname=postgres/' /etc/debezium/postgres.properties >/tmp/postgres.properties
        exec /kafka/bin/connect-standalone.sh /etc/debezium/worker.properties /tmp/postgres.properties
    environment:
      KAFKA_LOG4J_OPTS: -Dlog4j2.configurationFile=/kafka/config.orig/connect-log4j2.yaml
    volumes:
      - ./worker.properties:/etc/debezium/worker.properties:ro
      - ../../examples/debezium/postgres.properties:/etc/debezium/postgres.properties:ro
      - debezium:/kafka/data
    restart: on-failure
    depends_on:
      postgres: {condition: service_healthy}
      kafka: {condition: service_healthy}

  # It waits for the broker and the topics by itself.
  tarn:
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    environment:
      ADMIN_PASSWORD: ${ADMIN_PASSWORD:-change-me}
    ports: ["127.0.0.1:8099:8099", "127.0.0.1:5439:5439"]
    volumes:
      - tarn:/var/lib/tarn
      - ./tarn.yaml:/var/lib/tarn/tarn.yaml:ro
    # A stop commits first.
    stop_grace_period: 1m
    restart: on-failure

volumes:
  postgres:
  kafka:
  debezium:
  tarn:
