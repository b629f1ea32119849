# Three nodes on one PostgreSQL, to try a cluster on one machine. Untested in a
# container engine; e2e/docs starts real nodes with these settings.
name: cubby

x-node: &node
  build: .
  restart: unless-stopped
  depends_on:
    db: { condition: service_healthy }
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/readyz"]
    interval: 2s
    start_period: 30s

x-settings: &settings
  CUBBY_STORE: postgres://cubby@db/cubby
  PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
  CUBBY_ROOT_SECRET: ${CUBBY_ROOT_SECRET:?set it in .env}
  CUBBY_CLUSTER: ":8082"

services:
  db:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: cubby
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["db:/var/lib/postgresql"]
    healthcheck:
      # Over TCP, since the image first runs a server that has only a socket.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, cubby]
      interval: 2s
      start_period: 60s

  cubby-1:
    <<: *node
    environment: { <<: *settings, CUBBY_CLUSTER_ADVERTISE: "cubby-1:8082" }
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:8081:8081", "127.0.0.1:1883:1883"]

  cubby-2:
    <<: *node
    environment: { <<: *settings, CUBBY_CLUSTER_ADVERTISE: "cubby-2:8082" }
    ports: ["127.0.0.1:8180:8080", "127.0.0.1:8181:8081", "127.0.0.1:1884:1883"]

  cubby-3:
    <<: *node
    environment: { <<: *settings, CUBBY_CLUSTER_ADVERTISE: "cubby-3:8082" }
    ports: ["127.0.0.1:8280:8080", "127.0.0.1:8281:8081", "127.0.0.1:1885:1883"]

volumes:
  db:
