memory: {limit: 1GiB}

# A published port reaches the container from beyond its loopback, so the node needs a user.
http: {listen: "0.0.0.0:8099"}
postgres: {listen: "0.0.0.0:5439"}
users:
  - {name: admin, role: admin, password: "${ADMIN_PASSWORD}"}

kafka: {brokers: ["kafka:9092"]}
pipelines:
  - name: shop
    source: {kafka: {topics: ["shop.public.*"]}}
    table:
      name: "{last}"
      commit: {interval: 10s}
