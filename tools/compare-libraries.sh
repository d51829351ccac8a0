#!/usr/bin/env bash
# Measures halves and commits per second through each client library, after building them. Each
# load gets a new broker on loopback. It takes about three minutes. See docs/performance.md.
#
# Usage: tools/compare-libraries.sh [--no-install] [--rounds N]
#   --no-install   Install nothing: name the packages, and stop if any are missing
#   --rounds N     How often to measure each, up to 99 (3)
set -euo pipefail
# shellcheck source=tools/lib/common.sh
source "$(dirname -- "$(readlink -f -- "$0")")/lib/common.sh"
# shellcheck source=tools/lib/processes.sh
source "$ROOT/tools/lib/processes.sh"

rounds=3
while (($# > 0)); do
  case $1 in
    --no-install) may_install=false ;;
    --rounds)
      [[ ${2:-} =~ ^[1-9][0-9]?$ ]] || bad_usage "--rounds needs a number from 1 to 99"
      rounds=$2
      shift
      ;;
    -h | --help) show_help ;;
    *) bad_usage "unknown option $1" ;;
  esac
  shift
done

cd "$ROOT"
build escrow-broker escrow-bench >&2
for script in $(client_scripts build); do "$script" >&2; done
require_node_modules >&2
require_go >&2
# The library's own build is for the race detector, and not optimized.
go -C clients/go build -o build/load ./internal/cmd/load

work=$(mktemp -d /var/tmp/escrow-libraries-XXXXXX)
stop_broker() {
  [[ -n ${pids[broker]:-} ]] || return 0
  kill "${pids[broker]}" && wait "${pids[broker]}"
  unset 'pids[broker]'
  rm -rf -- "$work/data"
}
trap 'stop_broker || true; rm -rf -- "$work"' EXIT
give_up() { die "gave up waiting for $1: $(cat "$work/broker.log")"; }

# measure NAME COMMAND...: the broker's address is the command's last argument.
measure() {
  local name=$1 output
  shift
  start broker build/release/bin/escrow-broker --data-dir "$work/data" --listen 127.0.0.1:0
  await "the broker" is_ready broker
  output=$("$@" "$(address_of broker)")
  stop_broker
  [[ $output =~ \"per_second\":\ ?([0-9]+) || $output =~ ([0-9]+)\ transactions/s ]] ||
    die "$name gave no rate: $output"
  printf '%-40s %7d\n' "$name" "${BASH_REMATCH[1]}"
}

for ((round = 1; round <= rounds; ++round)); do
  say "Round $round of $rounds: transactions per second"
  measure "C++, 256 in flight" build/release/bin/escrow-bench txn --json --in-flight 256 --broker
  measure "Java, 256 in flight" clients/java/programs/txn --broker
  measure "C++, 64 in flight" build/release/bin/escrow-bench txn --json --in-flight 64 --broker
  measure "Go, 64 in flight" clients/go/build/load -broker
  measure "Node, 64 in flight" node clients/node/build/bench/load.js --seconds 5 --broker
  measure "RocketMQ's Node client, 64 in flight" \
    node clients/node/build/bench/load.js --client rocketmq --seconds 5 --broker
  measure "Python, 64 in flight" clients/python/.venv/bin/python clients/python/bench/load.py --duration 5
done
