#!/bin/bash
# Installs what the end-to-end tests run, outside the checkout, and prints where. Quick once it is there.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/tarn-e2e
mkdir -p "$cache"

need() { command -v "$1" >/dev/null || { echo "install.sh: $1 is not installed; the tests need $2" >&2; exit 1; }; }
need java "Java 17 or later"

# Each copy is made last, so it marks a finished installation.
for server in kafka connect rest spark hudi pulsar; do
  cmp -s "$here/$server/pom.xml" "$cache/$server/pom.xml" && continue
  need mvn Maven
  rm -rf "${cache:?}/$server/lib"
  MAVEN_OPTS="-XX:TieredStopAtLevel=1 ${MAVEN_OPTS:-}" mvn -q -B -Dmaven.repo.local="$cache/m2" -f "$here/$server/pom.xml" \
    dependency:copy-dependencies -DoutputDirectory="$cache/$server/lib" >&2
  cp "$here/$server/pom.xml" "$cache/$server/"
done
# compile SOURCE...: for the server whose folder has the first.
compile() {
  local server=$cache/${1%/*} mark=$cache/$1 sources=("${@/#/$here/}")
  cat "${sources[@]}" | cmp -s - "$mark" && return
  need javac "a JDK"
  javac -proc:none -cp "$server/lib/*" -d "$server/classes" "${sources[@]}" >&2
  cat "${sources[@]}" >"$mark"
}
compile rest/Catalog.java
compile spark/Shell.java spark/Answers.java
compile hudi/Reader.java spark/Answers.java
if ! cmp -s "$here/requirements.txt" "$cache/venv/requirements.txt"; then
  need python3 "Python 3.11 or later"
  python3 -m venv "$cache/venv" >&2
  "$cache/venv/bin/pip" install -q --disable-pip-version-check -r "$here/requirements.txt" >&2
  cp "$here/requirements.txt" "$cache/venv/"
fi

# link_server PROGRAM FOLDER PACKAGE VERSION WHAT: from conda-forge, or else the system's.
link_server() {
  local prefix=$cache/$2-$4
  local program=$prefix/bin/$1
  if [[ ! -x $program ]]; then
    if command -v micromamba >/dev/null; then
      micromamba create -q -y -p "$prefix" -c conda-forge "$3=$4" >&2
    else
      need "$1" "$5, or micromamba to install it"
      program=$(command -v "$1")
    fi
  fi
  ln -sfn "$program" "$cache/$1"
}
link_server minio minio minio-server 2025.01.20 MinIO
link_server mysqld mysql mysql-server 9.6.0 "MySQL 8 or later"

# PostgreSQL is the system's, since root runs it as another user, who cannot read root's cache.
if [[ ! -x $cache/postgres/initdb ]]; then
  for bin in /usr/lib/postgresql/*/bin; do PATH=$bin:$PATH; done
  need initdb "PostgreSQL 14 or later"
  ln -sfn "$(dirname "$(readlink -f "$(command -v initdb)")")" "$cache/postgres"
fi
echo "$cache"
