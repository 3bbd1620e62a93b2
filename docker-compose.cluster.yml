# The storage of many machines: PostgreSQL for the jobs and an S3 bucket for the files.
#   POSTGRES_PASSWORD=... S3_SECRET_KEY=... \
#     docker compose -f docker-compose.yml -f docker-compose.cluster.yml up --scale worker=3

x-shared: &shared
  environment:
    BAYESD_DATABASE_URL: postgresql://bayesd@postgres:5432/bayesd
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    BAYESD_FILES_URL: s3://bayesd
    BAYESD_S3_ENDPOINT: http://s3:8333
    BAYESD_S3_ACCESS_KEY: bayesd
    BAYESD_S3_SECRET_KEY: ${S3_SECRET_KEY:?choose a key}
  # Each container's data folder is its own, and holds only copies.
  volumes: !reset []
  depends_on:
    postgres:
      condition: service_healthy
    s3:
      condition: service_healthy

services:
  api: *shared
  worker: *shared

  postgres:
    image: postgres:17-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: bayesd
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, bayesd]
      interval: 5s
      timeout: 5s

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 port, which asks for the key, listens beyond the container.
    command: [server, -dir=/data, -ip=127.0.0.1, -ip.bind=127.0.0.1, -s3, -s3.ip.bind=0.0.0.0, -s3.port.iceberg=0]
    environment:
      AWS_ACCESS_KEY_ID: bayesd
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?choose a key}
    volumes:
      - bucket:/data
    healthcheck:
      # A bucket is a folder of the filer, which this makes if it is not there.
      test: [CMD-SHELL, "curl -s -X POST http://127.0.0.1:8888/buckets/bayesd/ && curl -sf http://127.0.0.1:8333/healthz"]
      interval: 5s
      timeout: 5s
      start_period: 1m

volumes:
  database:
  bucket:
