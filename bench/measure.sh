# shellcheck shell=bash
# Timing a process and finding its table, a part of run.sh, which sets here.
# shellcheck disable=SC2154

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
