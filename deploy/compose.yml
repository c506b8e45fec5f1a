# Follows a bucket into ClickHouse and Postgres, and serves it on http://127.0.0.1:8080.
#   BUCKET=pubnet STORE_PASSWORD=$(openssl rand -hex 16) docker compose up
# Keep the password: the stores take it only when they are first created.

x-ledgerproof: &ledgerproof
  build: ..
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    lake: { condition: service_healthy }
    served: { condition: service_healthy }
  environment:
    LEDGERPROOF_LAKE: http://ledgerproof:${STORE_PASSWORD:?}@lake:8123/ledgerproof
    # The stores are reached only over this project's own network.
    LEDGERPROOF_SERVED: postgres://ledgerproof:${STORE_PASSWORD:?}@served/ledgerproof?sslmode=disable

services:
  ingest:
    <<: *ledgerproof
    command: [ingest, "${BUCKET:?}", --follow, --metrics-listen, "0.0.0.0:9464"]
    ports: ["127.0.0.1:9464:9464"]

  api:
    <<: *ledgerproof
    command: [serve, --listen, "0.0.0.0:8080"]
    ports: ["127.0.0.1:8080:8080"]

  lake:
    image: clickhouse/clickhouse-server:26.8.36.3
    restart: unless-stopped
    environment:
      CLICKHOUSE_USER: ledgerproof
      CLICKHOUSE_PASSWORD: ${STORE_PASSWORD:?}
    ulimits:
      nofile: 262144
    healthcheck:
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:8123/ping"]
      interval: 5s
      retries: 24
    volumes: ["lake:/var/lib/clickhouse"]

  served:
    image: postgres:18.6
    restart: unless-stopped
    environment:
      POSTGRES_USER: ledgerproof
      POSTGRES_PASSWORD: ${STORE_PASSWORD:?}
    shm_size: 1g
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, ledgerproof]
      interval: 5s
      retries: 24
    volumes: ["served:/var/lib/postgresql"]

volumes:
  lake:
  served:
