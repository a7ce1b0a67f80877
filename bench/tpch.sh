#!/bin/bash
# Times TPC-H on ingested change streams against plain DuckDB. See README.md.
set -euo pipefail

root=$(dirname "$(readlink -f "$0")")/..
bin=$(mktemp -d)
trap 'rm -rf "$bin"' EXIT
export AWS_EC2_METADATA_DISABLED=true

go build -C "$root" -o "$bin/" ./cmd/tarn ./bench/tpch
"$bin/tpch" -tarn "${TARN_BIN:-$bin/tarn}" -scale "${1:-1}" -rounds "${2:-3}"
