#!/bin/bash
# Builds the release archive of the current commit for this machine's platform, and prints its path.
# Usage: deploy/release.sh [DIRECTORY], which is dist/ by default. A tag such as v1.2.0 on the commit is its version.
set -euo pipefail
umask 022
export LC_ALL=C

checkout=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
mkdir -p "${1:-$checkout/dist}"
dist=$(cd "${1:-$checkout/dist}" && pwd)
[[ -z $(git -C "$checkout" status --porcelain) ]] || echo "release.sh: what is not committed is left out" >&2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# A clone holds the commit and nothing else. Go also stamps no version in a linked worktree.
git -c advice.detachedHead=false clone -q --shared "$checkout" "$scratch/source"
cd "$scratch/source"
stage=$scratch/stage
mkdir -p "$stage/completions"

# The tests pass their own flags, since a build with others compiles every dependency again.
export GOFLAGS=${TARN_RELEASE_GOFLAGS-"-trimpath -gcflags=all=-dwarf=false -ldflags=-s"}
go build -buildvcs=true -o "$stage/tarn" ./cmd/tarn
read -r _ version _ < <("$stage/tarn" version)

for shell in bash zsh fish; do "$stage/tarn" completion $shell >"$stage/completions/tarn.$shell"; done
cp -r LICENSE README.md CONTRIBUTING.md docs examples deploy .dockerignore "$stage"
rm "$stage/deploy/release.sh"
sed -i 's/^ARG SOURCE=clone$/ARG SOURCE=archive/' "$stage/deploy/Dockerfile"

# The licences of what is linked in must travel with the binary.
{
  echo "go $(go env GOROOT)"
  go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/tarn
} | sort -u | while read -r module dir; do
  mkdir -p "$stage/licenses/$module"
  find "$dir/" -maxdepth 1 -type f -iregex '.*/[^/.]*\(licen[cs]e\|copying\|notice\)[^/]*' ! -name '*.go' \
    -exec install -m 644 -t "$stage/licenses/$module" {} +
done

name=tarn-$version-$(go env GOOS)-$(go env GOARCH)
mv "$stage" "$scratch/$name"
# With no owner and the commit's time, one commit and one toolchain give one checksum.
tar -C "$scratch" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$(git log -1 --format=%ct)" -c "$name" |
  gzip -n >"$scratch/$name.tar.gz"
cd "$scratch"
sha256sum "$name.tar.gz" >"$name.tar.gz.sha256"
mv "$name.tar.gz" "$name.tar.gz.sha256" "$dist"
echo "$dist/$name.tar.gz"
