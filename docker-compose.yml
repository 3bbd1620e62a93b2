name: bayesd

x-bayesd: &bayesd
  build: .
  init: true
  restart: unless-stopped
  environment:
    BAYESD_HOST: 0.0.0.0
    # True only while `ports` below says 127.0.0.1. For any other address, drop it and add a key.
    BAYESD_PUBLISHED_ON_LOOPBACK: "true"
    BAYESD_PORT: "8000"
    BAYESD_DATA_DIR: /data
    BAYESD_BROKER_URL: redis://redis:6379/0
  volumes:
    - data:/data
  depends_on:
    redis:
      condition: service_healthy

services:
  api:
    <<: *bayesd
    command: [bayesd, api]
    ports:
      - 127.0.0.1:8000:8000
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:8000/ready', trust_env=False).raise_for_status()"]
      interval: 10s
      timeout: 10s
      start_period: 2m

  worker:
    <<: *bayesd
    command: [bayesd, worker]
    healthcheck:
      test: [CMD, bayesd, alive]
      interval: 30s
      timeout: 20s
      start_period: 2m

  redis:
    image: redis:7-alpine
    restart: unless-stopped
    command: [redis-server, --bind, 0.0.0.0, --port, "6379", --appendonly, "yes", --dir, /data]
    volumes:
      - queue:/data
    healthcheck:
      test: [CMD, redis-cli, -p, "6379", ping]
      interval: 5s
      timeout: 5s

volumes:
  data:
  queue:
