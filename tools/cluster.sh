#!/usr/bin/env bash
# Runs a cluster on this machine's loopback, to try things on: etcd and three brokers, until Ctrl-C.
#
# Usage: tools/cluster.sh [--no-install] [--bin-dir DIR] [--dir DIR] [--port N] [--etcd-port N] [-- FLAG...]
#   --no-install    Install nothing: name the packages, and stop if any are missing
#   --bin-dir DIR   Use the programs in DIR instead of building them
#   --dir DIR       Keep the data and the logs there, for the next run too; otherwise they are deleted
#   --port N        The first of the brokers' three ports (8081). 0 picks free ones
#   --etcd-port N   etcd's port (23790)
#   FLAG            For every broker
set -euo pipefail
# shellcheck source=tools/lib/common.sh
source "$(dirname -- "$(readlink -f -- "$0")")/lib/common.sh"
# shellcheck source=tools/lib/processes.sh
source "$ROOT/tools/lib/processes.sh"

readonly NODES=(a b c)

# In a session of its own, so that Ctrl-C leaves the order of stopping to us. It ends if we are killed.
start_apart() { start "$1" setsid setpriv --pdeathsig TERM "${@:2}"; }

stop() {
  local name
  for name; do
    if is_running "$name"; then kill -TERM "${pids[$name]}" && kill -CONT "${pids[$name]}"; fi
  done
  for name; do [[ -z ${pids[$name]:-} ]] || wait "${pids[$name]}"; done
}

clean_up() {
  trap '' INT TERM HUP PIPE
  stop "${NODES[@]}" 2>/dev/null || true
  stop etcd 2>/dev/null || true
  [[ -n $kept ]] || rm -rf -- "$work"
}

give_up() {
  (($# > 1)) || die "gave up waiting for $1."
  tail -n 5 "$work/$2.log" >&2
  die "$2 has ended. If its port is in use, give --port or --etcd-port."
}

start_etcd() {
  local url=http://127.0.0.1:$etcd_port
  start_apart etcd etcd --data-dir "$work/etcd" --listen-client-urls "$url" --advertise-client-urls "$url" \
    --listen-peer-urls http://127.0.0.1:0
  await etcd logged etcd 'ready to serve client requests'
  say "etcd    127.0.0.1:$etcd_port  process ${pids[etcd]}"
}

start_nodes() {
  local i name address
  [[ -e $work/secret ]] || (umask 077 && head -c 32 /dev/urandom | base64 >"$work/secret")
  for i in "${!NODES[@]}"; do
    name=${NODES[i]}
    start_apart "$name" "$bin/escrow-broker" --data-dir "$work/$name" \
      --listen "127.0.0.1:$((port == 0 ? 0 : port + i))" \
      --node "$name" --etcd "127.0.0.1:$etcd_port" --cluster-secret-file "$work/secret" "$@"
    await "node $name" is_ready "$name"
    address=$(address_of "$name")
    brokers+=${brokers:+,}$address
    say "node $name  $address  process ${pids[$name]}"
  done
}

is_whole() {
  "$bin/escrowctl" --broker "$brokers" cluster status >"$work/status" 2>/dev/null && grep -q '3 of 3' "$work/status"
}

need_port() { [[ ${2:-} =~ ^(0|[1-9][0-9]{0,4})$ && $2 -le 65533 ]] || bad_usage "$1 needs a port"; }

bin='' kept='' brokers='' port=8081 etcd_port=23790
while (($# > 0)) && [[ $1 != -- ]]; do
  case $1 in
    --no-install) may_install=false ;;
    --bin-dir)
      [[ -d ${2:-} ]] || bad_usage "--bin-dir needs a directory"
      bin=$(realpath -- "$2")
      shift
      ;;
    --dir)
      kept=${2:-}
      [[ -n $kept ]] || bad_usage "--dir needs a directory"
      shift
      ;;
    --port) need_port "$@" && port=$2 && shift ;;
    --etcd-port) need_port "$@" && etcd_port=$2 && shift ;;
    -h | --help) show_help ;;
    *) bad_usage "unknown argument $1" ;;
  esac
  shift
done
((etcd_port > 0)) || bad_usage "--etcd-port cannot be 0"

hash etcd 2>/dev/null || require_packages etcd-server
if [[ -z $bin ]]; then
  build escrow-broker escrowctl
  bin=$ROOT/build/release/bin
fi

work=${kept:-$(mktemp -d -t escrow-cluster.XXXXXX)}
mkdir -p -- "$work"
work=$(realpath -- "$work")
trap clean_up EXIT
trap 'exit 0' INT TERM HUP PIPE

start_etcd
start_nodes "${@:2}"
"$bin/escrowctl" --broker "$brokers" --timeout "${PATIENCE_SECONDS}s" cluster init --yes >/dev/null
await "three nodes in sync" is_whole
cat <<TEXT

$(<"$work/status")

The logs are in $work. In another terminal:

   export ESCROW_BROKER=$brokers
   $(printf '%q' "$bin/escrowctl") send orders 'my first message'

Kill the leader's process, and another takes over. Ctrl-C stops them all.
TEXT
wait
