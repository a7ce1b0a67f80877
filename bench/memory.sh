# shellcheck shell=bash
# The memory benchmark, a part of run.sh, which sets here.
# shellcheck disable=SC2154

# memory_run STEP: runs tarn to the end of the case's topics, checks its tables, and prints one JSON line.
memory_run() {
  local expected=$PEERS_DIR/$CASE.json sql
  measure "$TARN_BIN" run -c "$PWD/tarn.yaml" --once
  wait $! || die "tarn failed; see $PWD/peer.log"
  trap - EXIT
  sql=$(jq -r --arg name "$CASE" '[range(.tables) | "SELECT id, quantity FROM \($name)_t\(.)"] | range(0; length; 100) as $i | .[$i:$i + 100] |
    "SELECT count(*) AS rows, sum(id)::BIGINT AS id, sum(quantity)::BIGINT AS quantity FROM (\(join(" UNION ALL ")))"' "$expected")
  while read -r query; do "$TARN_BIN" sql -c "$PWD/tarn.yaml" --format jsonl "$query" 2>>check.log; done <<<"$sql" >found.json ||
    die "the check failed; see $PWD/check.log"
  jq -c --arg name "$CASE" --arg step "$1" --argjson limit "$LIMIT_MIB" --slurpfile found found.json --slurpfile want "$expected" '{
    case: $name, $step, rows: ($found | map(.rows) | add), limit_mib: $limit, peak_rss_mib: (.rss_kb / 1024 | round),
    of_limit: (.rss_kb / 1024 / $limit * 100 | ceil / 100), cpu_s: ((.user + .system) * 10 | round / 10), wall_s: .wall,
    correct: ($want[0].sums | to_entries | all(.key as $sum | .value == ($found | map(.[$sum]) | add)))
  }' time.json | tee -a "$PEERS_DIR/memory.json"
}

memory_case() {
  local scale=${MEMORY_SCALE:-1} dir=$PEERS_DIR/runs/memory-$1
  export CASE=$1 DATA_DIR=$dir/data LIMIT_MIB=1024 LAYOUT=
  case $CASE in
    tables) LIMIT_MIB=512 ;;
    backfill) LIMIT_MIB=512 LAYOUT='partition_by: ["day(created_at)"]' ;;
    tenth | keys) ;;
    *) usage ;;
  esac
  if [[ $(jq .scale "$CASE.json" 2>/dev/null) != "$scale" ]]; then
    rm -f "$CASE.json"
    gen -scale "$scale" load "$CASE" >"$CASE.new"
    mv "$CASE.new" "$CASE.json"
  fi
  rm -rf "$dir" && mkdir -p "$dir" && cd "$dir" || exit
  render "$here/memory.yaml" >tarn.yaml
  memory_run ingest
  gen -scale "$scale" update "$CASE" >/dev/null
  memory_run restart
}

memory() {
  local name
  (($#)) || set -- tables backfill tenth tenth tenth keys # A short run varies, so the median counts.
  alive kafka || trap down EXIT
  serve
  build_tarn
  rm -f memory.json
  for name; do (memory_case "$name"); done
  jq -rs 'map(select(.step == "ingest")) | group_by(.case) | map({(.[0].case): (map(.cpu_s) | sort | .[length / 2 | floor])}) | add |
    select(.keys and .tenth) | {cpu_ratio: (.keys / .tenth * 100 | ceil / 100)} | tojson' memory.json | tee ratio.json
  jq -es 'all(if .case then .correct and .of_limit <= 1.25 else .cpu_ratio <= 12 end)' memory.json ratio.json >/dev/null ||
    die "a table is wrong, memory passed 1.25 times its limit, or ten times the rows cost over twelve times the CPU"
}
