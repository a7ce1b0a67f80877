# One file for every node of a cluster. See docs/cluster.md.
#
#   TARN_NODE=tarn-1 tarn run -c tarn.yaml      # and tarn-2, tarn-3 on the other machines
data_dir: /var/lib/tarn

cluster:
  name: shop
  node: ${TARN_NODE}
  listen: 0.0.0.0:8098
  advertise: ${TARN_NODE}.example.internal  # A name that the certificate has.
  secret: ${TARN_CLUSTER_SECRET}            # openssl rand -hex 32
  tls: {ca_file: /etc/tarn/ca.pem}          # The certificate is the one below.

tls: {cert_file: /etc/tarn/node.pem, key_file: /etc/tarn/node.key}
http: {listen: "0.0.0.0:8099"}
users:
  - {name: ops, role: admin, token: "${TARN_TOKEN}"}

kafka:
  brokers: ${KAFKA_BROKERS}
registry:
  url: http://registry.example.internal:8081
catalog:
  uri: postgres://tarn:${CATALOG_PASSWORD}@db.example.internal/iceberg
  warehouse: s3://lake/tarn

pipelines:
  # Small tables have one shard each, and are spread over the nodes whole.
  - name: shop
    source: {kafka: {topics: ["shop.public.*"]}}
    table: {name: "{last}"}
    overrides:
      shop.public.orders:
        table: {shards: 6}  # It divides the topic's partition count.

  # A spool is on one node's disk, so this pipeline stays there.
  - name: audit
    source: {kafka: {topics: [audit]}}
    forward:
      node: tarn-1
      sinks: [{http: {url: "https://audit.example.internal/events"}}]
      spool: {}
