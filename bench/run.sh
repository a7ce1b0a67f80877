#!/bin/bash
# Measures tarn and its peers on the same topics. See README.md.
set -euo pipefail

here=$(dirname "$(readlink -f "$0")")
port=${PEERS_PORT:-22092}
registry_port=$((port - 11))
timeout_s=${PEERS_TIMEOUT:-1800}
[[ ${TARN_BIN:-} != */* ]] || TARN_BIN=$(readlink -m "$TARN_BIN")
latency_s=${LATENCY_SECONDS:-25}

# The Java sources and the configuration templates read these.
PEERS_DIR=$(readlink -m "${PEERS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/tarn-peers}")
export PEERS_DIR BROKER=127.0.0.1:$port CONTROLLER=127.0.0.1:$((port + 1)) REGISTRY=http://127.0.0.1:$registry_port
export PEER_PORT=$((port + 2)) PEER_PORT_2=$((port + 3)) RUN_ID=$EPOCHSECONDS
export MEMORY_LIMIT=1GB PARALLELISM=${PARALLELISM:-2} SPARK_BATCH=${SPARK_BATCH:-1050000}
export AWS_EC2_METADATA_DISABLED=true SPARK_LOCAL_IP=127.0.0.1

die() { echo "run.sh: $*" >&2; exit 1; }
usage() {
  echo "usage: run.sh all [SCALE] | up | load upsert|protobuf|append [SCALE] | run STEP | report | commits [SCALE] | memory [CASE...] | forward [SCALE] | down
steps: ${steps[*]}
cases: tables, backfill, tenth, keys" >&2
  exit 2
}

# shellcheck source=bench/services.sh
source "$here/services.sh"
# shellcheck source=bench/measure.sh
source "$here/measure.sh"
# shellcheck source=bench/peers.sh
source "$here/peers.sh"
# shellcheck source=bench/memory.sh
source "$here/memory.sh"
# shellcheck source=bench/commits.sh
source "$here/commits.sh"
# shellcheck source=bench/forward.sh
source "$here/forward.sh"

mkdir -p "$PEERS_DIR" && cd "$PEERS_DIR"
case ${1:-}/$# in
  all/[12]) all "${@:2}" ;;
  up/1) up ;;
  load/[23]) load "${@:2}" ;;
  run/2) run "$2" ;;
  report/1) report ;;
  commits/[12]) commits "${@:2}" ;;
  memory/*) memory "${@:2}" ;;
  forward/[12]) forward "${@:2}" ;;
  down/1) down ;;
  *) usage ;;
esac
