# A fleet to try out: PostgreSQL, and two replicas on the ports 7441 and 7442 of this machine.
#
#   export DATABASE_PASSWORD=$(openssl rand -hex 16) TOKEN=$(openssl rand -hex 32)
#   docker compose --file deploy/compose/compose.yml up --build
x-replica: &replica
  build: ../..
  environment:
    # Without TLS, as this network does not leave the machine.
    PROVISIONERD_DATABASE_URL: postgres://provisionerd:${DATABASE_PASSWORD:?}@database/provisionerd?sslmode=disable
    PROVISIONERD_LISTEN: 0.0.0.0:7443,unix:/run/provisionerd/provisionerd.sock
    PROVISIONERD_TOKEN_FILE: /run/secrets/token
    # "true" keeps builds from each other and from the daemon. See docs/security.md.
    PROVISIONERD_SANDBOX: "false"
  secrets: [token]
  depends_on:
    database:
      condition: service_healthy
  restart: unless-stopped
  # More than --drain-timeout and --cancel-grace together.
  stop_grace_period: 15m
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  database:
    image: postgres:17
    environment:
      POSTGRES_USER: provisionerd
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?}
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, provisionerd]
      interval: 2s
      retries: 30
    restart: unless-stopped
    volumes: ["database:/var/lib/postgresql/data"]
  a:
    <<: *replica
    hostname: a
    ports: ["127.0.0.1:7441:7443"]
  b:
    <<: *replica
    hostname: b
    ports: ["127.0.0.1:7442:7443"]

secrets:
  token:
    environment: TOKEN

volumes:
  database:
