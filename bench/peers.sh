# shellcheck shell=bash
# tarn beside its peers and the floor, a part of run.sh, which sets here.
# shellcheck disable=SC2154

# Steps whose figures are divided by each other are close in time, since a shared machine's speed drifts.
steps=(floor-upsert tarn-upsert tarn-protobuf tarn-upsert-1core flink spark
  floor-append tarn-append tarn-append-1core connect tarn-latency tarn-latency-half)

# cores N: the first N that this process may use, as a list for taskset.
cores() {
  perl -ne 'print join ",", grep defined, (map { /(\d+)-(\d+)/ ? $1 .. $2 : $_ } split ",", $1)[0 .. '"$1"' - 1] if /^Cpus_allowed_list:\s*(\S+)/' /proc/self/status
}

# run STEP: prints one JSON line, and keeps it for the report.
run() {
  local step=$1 workload pin=(taskset -c "$(cores "$PARALLELISM")")
  [[ " ${steps[*]} " == *" $step "* ]] || usage
  [[ $step != *-1core ]] || pin=(taskset -c "$(cores 1)")
  case $step in
    connect | *-append*) workload=append TOPIC=events ;;
    tarn-protobuf) workload=protobuf TOPIC=protobuf.public.orders ;;
    tarn-latency*) workload=upsert TOPIC=latency.public.orders ;;
    *) workload=upsert TOPIC=shop.public.orders ;;
  esac
  alive kafka || die "Kafka is down; run: run.sh up"
  local expected=$PEERS_DIR/$workload.json dir=$PEERS_DIR/runs/$step
  [[ $step == tarn-latency* || -e $expected ]] || die "nothing to read; run: run.sh load $workload"
  [[ $step != tarn-* ]] || build_tarn

  # Every peer uses tarn's default catalog, so that one checker finds all their tables.
  export TOPIC DATA_DIR=$dir/data CATALOG="jdbc:sqlite:$dir/data/catalog.db?busy_timeout=30000"
  rm -rf "$dir" && mkdir -p "$DATA_DIR" "$dir/tmp" && cd "$dir" || exit
  sync # What an earlier step wrote must not compete for the disk.
  case $step in
    floor-*) run_floor; return ;;
    tarn-latency*) run_latency ;;
    tarn-*) run_tarn ;;
    *) run_jvm ;;
  esac
  check
}

# finish [STATUS]: waits for what measure started, which may also end with that status.
finish() {
  local status=0
  wait $! || status=$?
  trap - EXIT
  [[ $status == 0 || $status == "${1:-}" ]] || die "$step ended with status $status; see $dir/peer.log"
}

run_tarn() {
  render "$here/tarn.yaml" >tarn.yaml
  measure "${pin[@]}" "$TARN_BIN" run -c "$dir/tarn.yaml" --once
  finish
}

run_jvm() {
  local java=("${pin[@]}" java "@$here/jvm.options" -Djava.io.tmpdir="$dir/tmp" -cp "$PEERS_DIR/$step/classes:$PEERS_DIR/$step/lib/*")
  sqlite3 "$DATA_DIR/catalog.db" <"$here/catalog.sql" >/dev/null
  case $step in
    flink) measure "${java[@]}" FlinkUpsert; finish ;;
    spark) measure "${java[@]}" -Dlog4j2.configurationFile="$here/spark/log4j2.properties" SparkUpsert; finish ;;
    connect)
      render "$here/connect/worker.properties" >worker.properties
      render "$here/connect/sink.properties" >sink.properties
      measure "${java[@]}" org.apache.kafka.connect.cli.ConnectStandalone worker.properties sink.properties
      # Connect has no end of its own: stop it once the table is complete.
      while kill -0 $! 2>/dev/null && (($(committed_rows) < $(jq .records "$expected"))); do
        grep -qs 'Task is being killed' peer.log && die "a Connect task failed; see $dir/peer.log"
        sleep 1
      done
      kill "$(<peer.pid)" 2>/dev/null || :
      finish 143
      ;;
  esac
}

run_latency() {
  local rate=${LATENCY_RATE:-10000} warm_up_s=60 top=$PEERS_DIR/runs/tarn-upsert/result.json
  if [[ $step == *-half ]]; then
    [[ -e $top ]] || die "the top rate is not known; run: run.sh run tarn-upsert"
    rate=$(jq '.records / .wall_s / 2 | ceil' "$top") warm_up_s=5
  fi
  gen reset-latency
  MEMORY_LIMIT=${LATENCY_MEMORY:-4GB} render "$here/tarn.yaml" >tarn.yaml
  measure "${pin[@]}" "$TARN_BIN" run -c "$dir/tarn.yaml"
  await_tarn
  expected=$dir/latency.json
  gen -rate "$rate" -warm-up "${warm_up_s}s" -duration "${latency_s}s" latency "http://127.0.0.1:$PEER_PORT" >"$expected"
  kill "$(<peer.pid)"
  finish
  # The last records may still have been on their way at the stop.
  "$TARN_BIN" run -c "$dir/tarn.yaml" --once &>rest.log || die "tarn failed; see $dir/rest.log"
}

# Each part has a process of its own, so that none inherits another's heap or codec.
run_floor() {
  local part
  for part in franz-go tarn-fetcher arrow-go tarn-writer; do
    "${pin[@]}" "$PEERS_DIR/bin/floor" -broker "$BROKER" -registry "$REGISTRY" -topic "$TOPIC" $part | jq --arg part $part '{$part} + .'
  done >parts.json
  jq -cs --arg peer "$step" --arg workload "$workload" --argjson records "$(jq .records "$expected")" '{
    $peer, $workload, $records, correct: all(.records == $records), parts_cpu_s: (map({(.part): (.cpu_s * 100 | round / 100)}) | add)
  }' parts.json | tee result.json
  jq -e .correct result.json >/dev/null || die "$step missed records; see $dir/parts.json"
}

# check has Spark compare the table with the generator's sums, and prints the step's result.
check() {
  local metadata
  metadata=$(metadata_file) && [[ $metadata ]] || die "$step left no table in $DATA_DIR/catalog.db"
  spark_main Check "$metadata" "$here/check/${workload/protobuf/upsert}.sql" "$expected" >check.json 2>check.log ||
    die "the check failed; see $dir/check.log"
  jq -cs --arg peer "$step" --arg workload "$workload" '
    def hundredths: . * 100 | round / 100;
    add | ([.user + .system, 0.01] | max) as $cpu | {
      $peer, $workload, records, cpu_s: ($cpu | hundredths), wall_s: .wall,
      records_per_cpu_s: (.records / $cpu | round), peak_rss_mb: (.rss_kb * 1024 / 1e6 | round),
      table_mb: (.bytes / 1e6 | round), snapshots, correct: (.wrong == []), scan_s: (.scan_s | hundredths)
    } + (.latency // {})' time.json check.json "$expected" | tee result.json
  jq -e .correct result.json >/dev/null || die "$step is wrong: $(jq -r '.wrong | join("; ")' check.json)"
}

# report judges and draws the latest result of each step.
report() {
  compgen -G 'runs/*/result.json' >/dev/null || die "no results yet; run: run.sh all"
  bin/report -chart performance.svg runs/*/result.json
  echo "The chart is $PEERS_DIR/performance.svg" >&2
}

all() {
  local scale=${1:-1} workload step
  alive kafka || trap down EXIT
  up
  build_tarn
  for workload in upsert protobuf append; do
    jq -e --argjson scale "$scale" '.scale == $scale' $workload.json &>/dev/null || load $workload "$scale"
  done
  # Only a ratio within one run counts.
  rm -f runs/*/result.json
  for step in "${steps[@]}"; do (run "$step" >&2); done
  report
}
