# shellcheck shell=bash
# The benchmark of many commits, a part of run.sh, which sets here.
# shellcheck disable=SC2154

commits() {
  local dir=$PEERS_DIR/runs/commits metadata
  alive kafka || trap down EXIT
  build spark
  serve
  build_tarn
  (
    export TOPIC=commits.public.orders DATA_DIR=$dir/data
    rm -rf "$dir" && mkdir -p "$dir/tmp" && cd "$dir" || exit
    gen reset-commits
    render "$here/tarn.yaml" >tarn.yaml
    measure "$TARN_BIN" run -c "$dir/tarn.yaml"
    await_tarn
    gen -scale "${1:-1}" commits "http://127.0.0.1:$PEER_PORT" "$DATA_DIR/warehouse/tarn/${TOPIC//./_}/metadata" >commits.json
    kill "$(<peer.pid)"
    wait $! || die "tarn failed; see $dir/peer.log"
    trap - EXIT

    metadata=$(metadata_file)
    spark_main Check "$metadata" "$here/check/upsert.sql" commits.json >check.json 2>check.log || die "the check failed; see $dir/check.log"
    spark_main Fresh "$metadata" "$here/check/upsert.sql" >scan.json 2>scan.log || die "the scans failed; see $dir/scan.log"
    jq -c '.windows[]' commits.json
    jq -cs '{correct: (.[0].wrong == [])} + .[1]' check.json scan.json
    # The first window fills the history, so flat means that the last three are no worse than the three after it, give or take.
    jq -es '.[0].windows as $w | def flat(f): ($w[-3:] | map(f) | max) <= 1.25 * ($w[1:4] | map(f) | max) + 2;
      flat(.data_files) and flat(.delete_files) and flat(.manifests) and flat(.metadata_bytes) and flat(.commit_p50_ms) and
      ($w | all(.compactions > 0)) and .[1].wrong == [] and .[2].scan_ratio <= 1.5' commits.json check.json scan.json >/dev/null ||
      die "the table is wrong, something grew, compaction starved, or a scan cost over 1.5 times that of a fresh copy"
  )
}
