data_dir: ${DATA_DIR}
memory: {limit: ${LIMIT_MIB}MiB}
http: {listen: "127.0.0.1:${PEER_PORT}"}
kafka: {brokers: ["${BROKER}"]}
pipelines:
  - name: ${PIPELINE}
    source: {kafka: {topics: [events], start: earliest}}
    forward:
      sinks: [{name: copies, kafka: {topic: copies}}]
      spool: {dir: ./spool, max_size: 10GiB}
