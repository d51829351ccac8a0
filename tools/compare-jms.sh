#!/usr/bin/env bash
# Measures persistent, transacted JMS sends from 16 sessions, on Escrow and on Artemis, with the same
# load program. Each load gets a new broker on loopback. It takes about seven minutes. See
# docs/performance.md.
#
# Usage: tools/compare-jms.sh [--no-install] [--rounds N] [--warm-up N] [--duration N] [--dir DIR]
#   --no-install   Install nothing: name the packages, and stop if any are missing
#   --rounds N     How often to measure each, up to 99 (3)
#   --warm-up N    Seconds of load before each measurement, up to 99 (20)
#   --duration N   Seconds of each measurement, up to 99 (5)
#   --dir DIR      On the disk to measure; a temporary directory goes here (/var/tmp)
set -euo pipefail
# shellcheck source=tools/lib/common.sh
source "$(dirname -- "$(readlink -f -- "$0")")/lib/common.sh"
# shellcheck source=tools/lib/processes.sh
source "$ROOT/tools/lib/processes.sh"

readonly ARTEMIS_POM=$ROOT/tools/bench/compare/jms/pom.xml
readonly ARTEMIS=$ROOT/build/artemis
# Those of Artemis's own start script, with a heap so large that it never has to page.
readonly ARTEMIS_JVM=(-XX:AutoBoxCacheMax=20000 -XX:+UseG1GC -XX:+UseStringDeduplication -Xms4G -Xmx4G
  --add-opens java.base/jdk.internal.misc=ALL-UNNAMED)

declare -A numbers=([--rounds]=3 [--warm-up]=20 [--duration]=5)
dir=/var/tmp
while (($# > 0)); do
  case $1 in
    --no-install) may_install=false ;;
    --rounds | --warm-up | --duration)
      [[ ${2:-} =~ ^[1-9][0-9]?$ ]] || bad_usage "$1 needs a number from 1 to 99"
      numbers[$1]=$2
      shift
      ;;
    --dir)
      [[ -d ${2:-} ]] || bad_usage "--dir needs a directory"
      dir=$(readlink -f -- "$2")
      shift
      ;;
    -h | --help) show_help ;;
    *) bad_usage "unknown option $1" ;;
  esac
  shift
done

require_artemis() {
  require_maven
  require_packages "${ARTEMIS_PACKAGES[@]}"
  cmp -s "$ARTEMIS_POM" "$ARTEMIS/installed" && return
  $may_install || die "Artemis is missing. Run this once without --no-install, which fetches it with Maven."
  say "Installing Artemis into $ARTEMIS."
  rm -rf -- "$ARTEMIS"
  local part
  for part in broker client; do
    mvn --batch-mode --quiet --strict-checksums --file "$ARTEMIS_POM" -P "$part" -Djars="$ARTEMIS/$part" \
      dependency:copy-dependencies || die "could not install Artemis; the reason is above."
  done
  (cd "$ARTEMIS" && jar --extract --file broker/activemq-artemis-native-*.jar lib)
  cp -- "$ARTEMIS_POM" "$ARTEMIS/installed"
}

cd "$ROOT"
build escrow-broker >&2
clients/java/scripts/build.sh >&2
require_artemis >&2

work=$(mktemp -d "$dir/escrow-jms-XXXXXX")
stop_broker() {
  [[ -n ${pids[broker]:-} ]] || return 0
  kill -KILL "${pids[broker]}"
  wait "${pids[broker]}" 2>/dev/null || true
  unset 'pids[broker]'
  rm -rf -- "$work/data" "$work/artemis/data"
}
trap 'stop_broker || true; rm -rf -- "$work"' EXIT
give_up() { die "gave up waiting for $1: $(cat "$work/broker.log")"; }

start_escrow() {
  start broker build/release/bin/escrow-broker --data-dir "$work/data" --listen 127.0.0.1:0
  await "Escrow" is_ready broker
}

# Its audit log, which would write a line for each message, is off as in its own distribution.
artemis=(-cp "$ARTEMIS/broker/*:$work/artemis/etc" -Dartemis.home="$ARTEMIS"
  -Djava.library.path="$ARTEMIS/lib/linux-$(uname -m)" -Dorg.slf4j.simpleLogger.log.org.apache.activemq.audit=off
  org.apache.activemq.artemis.cli.Artemis)

# Artemis writes its own configuration, and tunes its journal to the disk. Both brokers do without
# authentication. Artemis cannot be left to pick its port, so it gets one that Escrow has just left.
create_artemis() {
  start_escrow
  artemis_address=$(address_of broker)
  stop_broker
  java "${artemis[@]}" create "$work/artemis" --silent --aio --queues bench --allow-anonymous \
    --host 127.0.0.1 --default-port "${artemis_address#*:}" \
    --no-web --no-amqp-acceptor --no-hornetq-acceptor --no-mqtt-acceptor --no-stomp-acceptor \
    >"$work/create.log" 2>&1 || die "could not set Artemis up: $(cat "$work/create.log")"
  sed -i 's|<persistence-enabled>|<security-enabled>false</security-enabled>&|' "$work/artemis/etc/broker.xml"
  say "Artemis's journal:"
  sed -n 's/^ *<journal-\(type\|datasync\|buffer-timeout\)>\([^<]*\)<.*/  \1 \2/p' "$work/artemis/etc/broker.xml"
}

start_artemis() {
  start broker java "${ARTEMIS_JVM[@]}" -Dartemis.instance="$work/artemis" "${artemis[@]}" run
  await "Artemis" logged broker 'Server is now active'
  logged broker 'Using AIO Journal' || die "Artemis cannot use libaio here: $(cat "$work/broker.log")"
}

# measure NAME CONNECTIONS CLASS_PATH JNDI_FACTORY URL
measure() {
  local output
  output=$(java -cp "clients/java/programs/target/classes:$3" escrow.bench.JmsLoad --connections "$2" \
    --jndi "$4" --url "$5" --warm-up "${numbers[--warm-up]}" --duration "${numbers[--duration]}")
  stop_broker
  [[ $output =~ \"per_second\":\ ([0-9]+) ]] || die "$1 gave no rate: $output"
  printf '%-40s %7d\n' "$1, connections: $2" "${BASH_REMATCH[1]}"
}

create_artemis
for ((round = 1; round <= numbers[--rounds]; ++round)); do
  say "Round $round of ${numbers[--rounds]}: transactions per second"
  for connections in 1 16; do
    start_escrow
    measure Escrow "$connections" "$(<build/release/java/classpath)" \
      escrow.jms.EscrowInitialContextFactory "escrow://$(address_of broker)"
    start_artemis
    measure Artemis "$connections" "$ARTEMIS/client/*" \
      org.apache.activemq.artemis.jndi.ActiveMQInitialContextFactory "tcp://$artemis_address"
  done
done
