#!/bin/bash
# Measures tarn and its peers on the same topics. See README.md.
set -euo pipefail

here=$(dirname "$(readlink -f "$0")")
port=${PEERS_PORT:-22092}
registry_port=$((port - 11))
timeout_s=${PEERS_TIMEOUT:-1800}
[[ ${TARN_BIN:-} != */* ]] || TARN_BIN=$(readlink -m "$TARN_BIN")
latency_s=${LATENCY_SECONDS:-60}

# The Java sources and the configuration templates read these.
PEERS_DIR=$(readlink -m "${PEERS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/tarn-peers}")
export PEERS_DIR BROKER=127.0.0.1:$port CONTROLLER=127.0.0.1:$((port + 1)) REGISTRY=http://127.0.0.1:$registry_port
export PEER_PORT=$((port + 2)) PEER_PORT_2=$((port + 3)) RUN_ID=$EPOCHSECONDS
export PARALLELISM=${PARALLELISM:-2} SPARK_BATCH=${SPARK_BATCH:-1050000}
export AWS_EC2_METADATA_DISABLED=true SPARK_LOCAL_IP=127.0.0.1

die() { echo "run.sh: $*" >&2; exit 1; }
usage() {
  echo "usage: run.sh all [PEER...] | up | load upsert|append [SCALE] | run PEER | report | commits [SCALE] | memory [CASE...] | forward [SCALE] | down
peers: tarn-upsert, flink, spark, drain-upsert; tarn-append, connect, drain-append; tarn-latency
cases: tables, backfill, tenth, keys" >&2
  exit 2
}

render() { perl -pe 's/\$\{(\w+)\}/$ENV{$1}/g' "$1"; }
listening() { (: <"/dev/tcp/127.0.0.1/$1") 2>/dev/null; }
# The command line is compared because a pid file can outlive its process.
alive() { [[ -e $1.pid ]] && grep -qaF "$PEERS_DIR" "/proc/$(<"$1.pid")/cmdline" 2>/dev/null; }

build() {
  local name=$1 sources
  if ! cmp -s "$here/$name/pom.xml" "$name/pom.xml"; then
    echo "installing $name" >&2
    rm -rf "${name:?}/lib"
    mvn -q -B -Dmaven.repo.local="$PEERS_DIR/m2" -f "$here/$name/pom.xml" \
      dependency:copy-dependencies -DoutputDirectory="$PEERS_DIR/$name/lib" >&2
    cp "$here/$name/pom.xml" "$name/"
  fi
  mapfile -t sources < <(find "$here/$name" -name '*.java')
  if ((${#sources[@]})); then
    javac -proc:none -nowarn -cp "$name/lib/*" -d "$name/classes" "${sources[@]}"
  fi
}

# start NAME PORT COMMAND...
start() {
  local name=$1 port=$2
  alive "$name" && return
  listening "$port" && die "port $port is taken; set PEERS_PORT"
  setsid "${@:3}" </dev/null &>"$name.log" &
  echo $! >"$name.pid"
  until listening "$port"; do
    sleep 0.5
    alive "$name" || die "$name stopped; see $PEERS_DIR/$name.log"
  done
}

stop() {
  alive "$1" && kill "$(<"$1.pid")"
  while alive "$1"; do sleep 0.2; done
  rm -f "$1.pid"
}

build_gen() { go build -C "$here/.." -o "$PEERS_DIR/gen" ./bench/gen; }

build_tarn() {
  [[ ${TARN_BIN:-} ]] && return
  TARN_BIN=$PEERS_DIR/tarn
  go build -C "$here/.." -o "$TARN_BIN" ./cmd/tarn
}

up() {
  for tool in go java javac mvn jq sqlite3 perl time; do
    type -P $tool >/dev/null || die "$tool is not installed; README.md lists what is needed"
  done
  for name in flink connect spark; do build $name; done
  serve
}

serve() {
  build_gen
  build kafka
  local java=(java -Xmx1g -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp "$PEERS_DIR/kafka/lib/*")
  render "$here/kafka/server.properties" >kafka/server.properties
  [[ -d kafka/data ]] || "${java[@]}" kafka.tools.StorageTool format -t q1Sh-9_ISia_zwGINzRvyQ -c kafka/server.properties >kafka/format.log
  start kafka "$port" "${java[@]}" kafka.Kafka kafka/server.properties
  start registry $registry_port "$PEERS_DIR/gen" registry 127.0.0.1:$registry_port
}

load() {
  [[ $1 =~ ^(upsert|protobuf|append)$ ]] || usage
  alive kafka || die "Kafka is down; run: run.sh up"
  rm -f "$1.json"
  ./gen -broker "$BROKER" -scale "${2:-1}" load "$1" >"$1.new"
  mv "$1.new" "$1.json"
}

# measure COMMAND...: starts the peer in the background. GNU time counts all its threads and children.
measure() {
  command time -q -f '{"user":%U,"system":%S,"wall":%e,"rss_kb":%M,"written_blocks":%O}' -o time.json \
    bash -c 'echo $$ >peer.pid; exec "$@"' - timeout -k 30 "$timeout_s" "$@" >peer.out 2>peer.log &
  trap 'kill "$(<peer.pid)" 2>/dev/null || :' EXIT
}

metadata_file() {
  sqlite3 -readonly -cmd '.timeout 10000' "$DATA_DIR/catalog.db" "SELECT metadata_location FROM iceberg_tables
    WHERE catalog_name = 'tarn' AND table_namespace = 'tarn' AND table_name = '${TOPIC//./_}'" | sed -E 's|^file:/+|/|'
}

committed_rows() { jq -r '.snapshots[-1].summary["total-records"] // 0' "$(metadata_file)" 2>/dev/null || echo 0; }

# spark_main CLASS ARGUMENT...
spark_main() {
  java "@$here/jvm.options" -Djava.io.tmpdir="$PWD/tmp" -Dlog4j2.configurationFile="$here/spark/log4j2.properties" \
    -cp "$PEERS_DIR/spark/classes:$PEERS_DIR/spark/lib/*" "$@"
}

await_tarn() {
  until listening "$PEER_PORT"; do
    kill -0 $! 2>/dev/null || die "tarn stopped; see $PWD/peer.log"
    sleep 0.2
  done
}

# probe_latency: loads and queries the tarn that measure started, then stops it.
probe_latency() {
  await_tarn
  "$PEERS_DIR/gen" -broker "$BROKER" -duration "${latency_s}s" latency "http://127.0.0.1:$PEER_PORT" >latency.json
  kill "$(<peer.pid)"
}

run() {
  local peer=$1 workload
  case $peer in
    flink | spark | tarn-upsert | drain-upsert) workload=upsert TOPIC=shop.public.orders ;;
    connect | tarn-append | drain-append) workload=append TOPIC=events ;;
    tarn-protobuf) workload=protobuf TOPIC=protobuf.public.orders ;;
    tarn-latency) workload=upsert TOPIC=latency.public.orders ;;
    *) usage ;;
  esac
  alive kafka || die "Kafka is down; run: run.sh up"
  local expected=$PEERS_DIR/$workload.json dir=$PEERS_DIR/runs/$peer
  [[ $peer == tarn-latency || -e $expected ]] || die "nothing to read; run: run.sh load $workload"
  [[ $peer != tarn-* ]] || build_tarn

  # Every peer uses tarn's default catalog, so that one checker finds all their tables.
  export TOPIC DATA_DIR=$dir/data CATALOG="jdbc:sqlite:$dir/data/catalog.db?busy_timeout=30000"
  rm -rf "$dir" && mkdir -p "$DATA_DIR" "$dir/tmp" && cd "$dir"
  [[ $peer == tarn-* ]] || sqlite3 "$DATA_DIR/catalog.db" <"$here/catalog.sql" >/dev/null
  local java=(java "@$here/jvm.options" -Djava.io.tmpdir="$dir/tmp")
  local spark=("${java[@]}" -Dlog4j2.configurationFile="$here/spark/log4j2.properties" -cp "$PEERS_DIR/spark/classes:$PEERS_DIR/spark/lib/*")

  case $peer in
    flink) measure "${java[@]}" -cp "$PEERS_DIR/flink/classes:$PEERS_DIR/flink/lib/*" FlinkUpsert ;;
    spark) measure "${spark[@]}" SparkUpsert ;;
    drain-*) measure "$PEERS_DIR/gen" -broker "$BROKER" drain $workload ;;
    tarn-latency)
      build_gen
      "$PEERS_DIR/gen" -broker "$BROKER" reset-latency
      render "$here/tarn.yaml" >tarn.yaml
      measure "$TARN_BIN" run -c "$dir/tarn.yaml"
      probe_latency
      expected=$dir/latency.json
      ;;
    tarn-*)
      render "$here/tarn.yaml" >tarn.yaml
      measure "$TARN_BIN" run -c "$dir/tarn.yaml" --once
      ;;
    connect)
      render "$here/connect/worker.properties" >worker.properties
      render "$here/connect/sink.properties" >sink.properties
      measure "${java[@]}" -cp "$PEERS_DIR/connect/lib/*" org.apache.kafka.connect.cli.ConnectStandalone worker.properties sink.properties
      # Connect has no end of its own: stop it once the table is complete.
      while kill -0 $! 2>/dev/null && (($(committed_rows) < $(jq .records "$expected"))); do
        grep -qs 'Task is being killed' peer.log && die "a Connect task failed; see $dir/peer.log"
        sleep 1
      done
      kill "$(<peer.pid)" 2>/dev/null || :
      ;;
  esac
  local status=0
  wait $! || status=$?
  trap - EXIT
  [[ $status == 0 || $peer/$status == connect/143 ]] || die "$peer ended with status $status; see $dir/peer.log"

  # The last records may still have been on their way at the stop.
  [[ $peer != tarn-latency ]] || "$TARN_BIN" run -c "$dir/tarn.yaml" --once &>rest.log || die "tarn failed; see $dir/rest.log"

  local records; records=$(jq .records "$expected")
  if [[ $peer == drain-* ]]; then
    jq --argjson n "$records" '{wrong: [select(. != $n) | "records is \(.), not \($n)"]}' peer.out >check.json
  else
    local metadata; metadata=$(metadata_file) && [[ $metadata ]] || die "$peer left no table in $DATA_DIR/catalog.db"
    spark_main Check "$metadata" "$here/check/${workload/protobuf/upsert}.sql" "$expected" >check.json 2>check.log ||
      die "the check failed; see $dir/check.log"
    echo "$peer: $(jq .snapshots check.json) snapshots" >&2
  fi

  jq -cs --arg peer "$peer" --arg workload $workload --argjson records "$records" '
    def tenths(unit): if . then . / unit * 10 | round / 10 else null end;
    add | ([.user + .system, 0.01] | max) as $cpu | {
      $peer, $workload, $records, cpu_s: ($cpu | tenths(1)), wall_s: (.wall | tenths(1)),
      records_per_cpu_s: ($records / $cpu | round), peak_rss_mb: (.rss_kb * 1024 / 1e6 | round),
      table_mb: (.bytes | tenths(1e6)), correct: (.wrong == []), scan_s: (.scan_s | tenths(1))
    } + (.latency // {})' time.json check.json "$expected" | tee result.json
  jq -e .correct result.json >/dev/null || die "$peer is wrong: $(jq -r '.wrong | join("; ")' check.json)"
}

# report prints the latest result of each peer.
report() {
  compgen -G 'runs/*/result.json' >/dev/null || die "no results yet; run: run.sh all"
  jq -rs -f "$here/report.jq" runs/*/result.json
}

all() {
  local workload peer
  alive kafka || trap down EXIT
  up
  build_tarn
  for workload in upsert append; do
    [[ $(jq .scale $workload.json 2>/dev/null) == 1 ]] || load $workload
  done
  # Only a ratio within one run counts.
  rm -f runs/*/result.json
  for peer in tarn-upsert flink tarn-append connect "$@" tarn-latency; do (run "$peer" >&2); done
  report
}

# shellcheck source=bench/memory.sh
source "$here/memory.sh"
# shellcheck source=bench/commits.sh
source "$here/commits.sh"
# shellcheck source=bench/forward.sh
source "$here/forward.sh"

down() { stop registry; stop kafka; }

mkdir -p "$PEERS_DIR" && cd "$PEERS_DIR"
case ${1:-}/$# in
  all/*) all "${@:2}" ;;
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
