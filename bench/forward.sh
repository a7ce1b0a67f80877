# shellcheck shell=bash
# The forwarding benchmark, a part of run.sh, which sets here.
# shellcheck disable=SC2154

# forward_site NAME: enters an empty directory. A pipeline of a new name has no offsets.
forward_site() {
  local dir=$PEERS_DIR/runs/forward/$1
  export PIPELINE=$1_$RUN_ID DATA_DIR=$dir/data LIMIT_MIB=1024
  mkdir -p "$dir" && cd "$dir" || exit
  render "$here/forward.yaml" >tarn.yaml
}

# forward_start COMMAND...: starts the clock, once the disk has nothing left to write for an earlier step.
forward_start() {
  sync
  began=$EPOCHREALTIME
  measure "$@"
}

forward_end() {
  wait $! || die "it failed; see $PWD/peer.log"
  trap - EXIT
}

# measured_pid: measure runs its command as the child of timeout.
measured_pid() {
  local parent; parent=$(<peer.pid)
  tr -d ' ' <"/proc/$parent/task/$parent/children"
}

# forward_result STEP FILTER FILE...: prints one JSON line, with what the filter makes of the files' fields.
forward_result() {
  jq -cs --arg step "$1" --argjson records "$records" --argjson began "$began" '
    def hundredths: . * 100 | round / 100;
    add | (if .ended then .ended - $began else .wall end) as $wall | {
      $step, $records, wall_s: ($wall | hundredths), cpu_s: (.user + .system | hundredths), records_per_s: ($records / $wall | round),
      peak_rss_mib: (.rss_kb / 1024 | round), written_mib: (.written_blocks / 2048 | hundredths)
    } + '"$2" time.json "${@:3}" | tee -a ../results.json
}

forward_loop() {
  forward_site "loop$1"
  gen reset-copy && gen count-copy >/dev/null
  forward_start "$PEERS_DIR/bin/gen" -broker "$BROKER" copy append
  forward_end
  gen count-copy >count.json
  forward_result loop "{correct: (.copies == $records)}" count.json
}

# forward_all: runs tarn until it has sent or spooled the topic, and leaves it running.
forward_all() {
  forward_start "$TARN_BIN" run -c "$PWD/tarn.yaml"
  await_tarn
  gen await-forward "http://127.0.0.1:$PEER_PORT" "$records" | jq '.ended = .at' >status.json
}

forward_healthy() {
  forward_site "healthy$1"
  gen reset-copy && gen count-copy >/dev/null
  forward_all
  kill "$(<peer.pid)"
  forward_end
  gen count-copy >count.json
  forward_result healthy "{spooled, correct: (.copies == $records and .spooled == 0)}" status.json count.json
}

forward_outage() {
  local pid watcher
  forward_site outage
  gen drop-copy
  forward_all
  kill -KILL "$(measured_pid)"
  wait $! || :
  trap - EXIT
  forward_result spooling "{spool_mib: $(du -sm spool | cut -f1), correct: (.spooled == $records and .sent == 0)}" status.json

  LIMIT_MIB=128
  render "$here/forward.yaml" >tarn.yaml
  gen reset-copy && gen count-copy >/dev/null
  sync
  gen await-copy | jq '{first: .at}' >first.json &
  watcher=$!
  forward_start "$TARN_BIN" run -c "$PWD/tarn.yaml" --once
  wait $watcher
  pid=$(measured_pid)
  # The binary's own pages are left out: the kernel maps more or fewer as its cache has them, and takes them back at will.
  while grep -oP '^RssAnon:\s*\K\d+' "/proc/$pid/status"; do sleep 0.1; done >kib.txt 2>/dev/null
  forward_end
  jq -s '(length / 4) as $n |
    {quarters: [range(4) as $i | .[($i * $n | floor):(($i + 1) * $n | ceil)] | max / 1024 | round]}' kib.txt >rss.json
  gen count-copy >count.json
  forward_result draining "{limit_mib: $LIMIT_MIB, first_event_s: (.first - $began | hundredths), anonymous_mib_by_quarter: .quarters,
    correct: (.copies == $records and $(find spool -name '*.avro' | wc -l) == 0)}" first.json rss.json count.json
}

forward() {
  local scale=${1:-1} records began round
  alive kafka || trap down EXIT
  serve
  build_tarn
  [[ $(jq .scale append.json 2>/dev/null) == "$scale" ]] || load append "$scale"
  records=$(jq .records append.json)
  rm -rf runs/forward
  # In turns, and the medians count: the first round also warms the broker.
  for round in 1 2 3; do
    (forward_loop $round)
    (forward_healthy $round)
  done
  (forward_outage)
  gen drop-copy
  jq -cs 'def median(step; f): map(select(.step == step) | f) | sort | .[length / 2 | floor];
    def ratio(a; b; f): median(a; f) / median(b; f) * 100 | floor / 100;
    {
      healthy_of_loop: ratio("healthy"; "loop"; .records_per_s), cpu_of_loop: ratio("healthy"; "loop"; .cpu_s),
      spooling_of_healthy: ratio("spooling"; "healthy"; .records_per_s), spool_of_limit: (.[-2].spool_mib / .[-1].limit_mib | floor),
      first_event_s: .[-1].first_event_s, correct: all(.correct),
      flat: (.[-1] | (.anonymous_mib_by_quarter | max) <= 1.25 * .limit_mib and (.anonymous_mib_by_quarter | .[3] <= 1.1 * (.[:2] | max)))
    }' runs/forward/results.json | tee runs/forward/summary.json
  jq -e '.correct and .healthy_of_loop >= 0.8 and .spooling_of_healthy >= 0.5 and .spool_of_limit >= 10 and .first_event_s < 1 and .flat' \
    runs/forward/summary.json >/dev/null || die "a count is wrong, or a target was missed; README.md lists them"
}
