# One Cassandra node with geotail beside it. docs/install.md has the steps.
services:
  cassandra:
    image: cassandra:5.0
    command:
      - bash
      - -c
      - |
        sed -i 's/^cdc_enabled:.*/cdc_enabled: true/' /etc/cassandra/cassandra.yaml
        exec docker-entrypoint.sh cassandra -f
    environment:
      MAX_HEAP_SIZE: 1G
      HEAP_NEWSIZE: 256M
    ports:
      - 127.0.0.1:9042:9042
      - 127.0.0.1:9480:9480 # geotail's, since it shares this network
    volumes:
      - data:/var/lib/cassandra
      - ./schema.cql:/schema.cql:ro
    healthcheck:
      test: [CMD, cqlsh, -e, SELECT key FROM system.local]
      interval: 5s
      retries: 40

  geotail:
    build: ../..
    depends_on:
      cassandra: {condition: service_healthy}
    network_mode: service:cassandra
    environment:
      GEOTAIL_HTTP_TOKEN: ${GEOTAIL_HTTP_TOKEN:?set it to a long random text}
    volumes:
      # One mount holds cdc_raw and state_dir, so that segments are linked and not copied.
      - data:/var/lib/cassandra
      - ./geotail.yaml:/etc/geotail/geotail.yaml:ro
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 30s

volumes:
  data:
