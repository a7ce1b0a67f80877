data_dir: ${DATA_DIR}
memory: {limit: ${LIMIT_MIB}MiB}
query: {timeout: 10m}
http: {listen: "127.0.0.1:${PEER_PORT}"}
kafka: {brokers: ["${BROKER}"]}
registry: {url: "${REGISTRY}"}
pipelines:
  - name: bench
    source: {kafka: {topics: ["${CASE}.*"], start: earliest}}
    table: {${LAYOUT}}
