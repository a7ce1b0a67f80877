# shellcheck shell=bash
# Building, Kafka and the topics, a part of run.sh, which sets here.
# shellcheck disable=SC2154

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

build_tools() { go build -C "$here/.." -o "$PEERS_DIR/bin/" ./bench/gen ./bench/floor ./bench/report; }

gen() { "$PEERS_DIR/bin/gen" -broker "$BROKER" "$@"; }

build_tarn() {
  [[ ${TARN_BIN:-} ]] && return
  TARN_BIN=$PEERS_DIR/tarn
  go build -C "$here/.." -o "$TARN_BIN" ./cmd/tarn
}

up() {
  for tool in go java javac mvn jq sqlite3 perl taskset time; do
    type -P $tool >/dev/null || die "$tool is not installed; README.md lists what is needed"
  done
  for name in flink connect spark; do build $name; done
  serve
}

serve() {
  build_tools
  build kafka
  # The broker's pauses and concurrent marking would count against whatever shares its cores.
  local java=(java -Xms2g -Xmx2g -Xmn1600m -XX:+UseParallelGC -XX:+UseTransparentHugePages -XX:+AlwaysPreTouch
    -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp "$PEERS_DIR/kafka/lib/*")
  render "$here/kafka/server.properties" >kafka/server.properties
  [[ -d kafka/data ]] || "${java[@]}" kafka.tools.StorageTool format -t q1Sh-9_ISia_zwGINzRvyQ -c kafka/server.properties >kafka/format.log
  start kafka "$port" "${java[@]}" kafka.Kafka kafka/server.properties
  stop registry # An older one may lack a schema.
  start registry "$registry_port" "$PEERS_DIR/bin/gen" registry "127.0.0.1:$registry_port"
}

load() {
  [[ $1 =~ ^(upsert|protobuf|append)$ ]] || usage
  alive kafka || die "Kafka is down; run: run.sh up"
  rm -f "$1.json"
  gen -scale "${2:-1}" load "$1" >"$1.new"
  mv "$1.new" "$1.json"
}

down() { stop registry; stop kafka; }
