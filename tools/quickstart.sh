#!/usr/bin/env bash
# Builds Escrow and shows it at work: a broker, a guarded producer on SQLite and a consumer take
# three orders, one of them through a crash. Every claim is checked, and nothing is left running.
#
# Usage: tools/quickstart.sh [--no-install] [--conda] [--bin-dir DIR]
#   --no-install    Install nothing: name the packages, and stop if any are missing
#   --conda         On any Linux: build with conda-forge's compiler and libraries, into build/conda/bin/
#   --bin-dir DIR   Use the programs in DIR instead of building them
set -euo pipefail
# shellcheck source=tools/lib/common.sh
source "$(dirname -- "$(readlink -f -- "$0")")/lib/common.sh"
# shellcheck source=tools/lib/processes.sh
source "$ROOT/tools/lib/processes.sh"

readonly PROGRAMS=(escrow-broker escrowctl order-producer order-consumer)

# --- Running and checking

# end NAME SIGNAL: gives the process's exit code.
end() {
  local pid=${pids[$1]}
  unset "pids[$1]"
  { kill "-$2" "$pid" && wait "$pid"; } 2>/dev/null
}

clean_up() {
  local name
  trap '' INT TERM HUP PIPE
  for name in "${!pids[@]}"; do end "$name" KILL || true; done
  rm -rf -- "$work"
}

fail() {
  tail -n 20 "$work"/*.log >&2
  die "this should hold, and does not: $*"
}

give_up() { fail "$1${2:+ (the $2 has ended)}"; }

# confirm CLAIM COMMAND...: states the claim if the command succeeds.
confirm() {
  "${@:2}" || fail "$1"
  say "   ok: $1"
}

heading() { printf '\n%s\n' "$*"; }
quote() { sed "s/^/   $1| /" "${@:2}"; }

ctl() { "$bin/escrowctl" --broker "$address" "$@"; }

show_ctl() {
  printf '\n   $ escrowctl %s\n' "$*"
  ctl "$@" | sed 's/^./   &/'
  say
}

# reports FIELD VALUE ESCROWCTL_ARGUMENT...
reports() { grep -Eq "\"$1\": ?$2[,}]?(\$|\")" <<<"$(ctl --json "${@:3}")"; }

in_table() { grep -q "^$1 " <<<"$("$bin/order-producer" list "$database")"; }
not_in_table() { ! in_table "$1"; }
deliveries_are() { [[ $(sed -n 's/^received order \([0-9]*\).*/\1/p' "$work/consumer.log" | xargs) == "$*" ]]; }
transaction_of() { sed -n 's/^order .* is transaction //p' "$work/$1.log"; }

# place ORDER ITEM QUANTITY
place() {
  "$bin/order-producer" place "$database" "$address" "$@" >"$work/producer.log" 2>&1 ||
    fail "the producer settles order $1"
  quote "producer " "$work/producer.log"
}

# --- The story

open_shop() {
  heading "Starting a broker, and a consumer in the group 'billing'."
  start broker "$bin/escrow-broker" --data-dir "$work/data" --listen 127.0.0.1:0 --check-after 1m
  await "the broker starts" is_ready broker
  address=$(address_of broker)
  say "   broker   | ready on $address"
  start consumer "$bin/order-consumer" "$address"
  await "the consumer subscribes" logged consumer '^waiting'
  quote "consumer " "$work/consumer.log"
}

await_delivery() {
  await "order $1 is delivered" logged consumer "^received order $1"
  grep "^received order $1" "$work/consumer.log" | quote "consumer "
}

order_that_commits() {
  heading "1. The database commits, so the message is delivered."
  place 1001 teapot 2
  await_delivery 1001
  confirm "order 1001 is in the table" in_table 1001
  confirm "the consumer got it" deliveries_are 1001
}

order_that_rolls_back() {
  heading "2. The database refuses an order for 0 kettles, so no message is ever delivered."
  place 1002 kettle 0
  confirm "order 1002 is not in the table" not_in_table 1002
  confirm "its transaction is rolled back" \
    reports state '"rolled_back"' txn show "$(transaction_of producer)"
  confirm "the topic still has one message" reports messages 1 topic show orders
}

order_that_survives_a_crash() {
  heading "3. The producer is killed after the database's commit and before the broker's."
  start producer "$bin/order-producer" place "$database" "$address" 1003 samovar 1 --hang
  await "order 1003 is saved" logged producer '^hanging'
  quote "producer " "$work/producer.log"
  say "   \$ kill -9 ${pids[producer]}"
  end producer KILL || true
  local id
  id=$(transaction_of producer)
  await "the broker misses the producer" reports wait_reason '"no_checker"' txn show "$id"
  show_ctl txn list
  confirm "order 1003 is in the table" in_table 1003
  confirm "its message is pending" reports state '"pending"' txn list
  confirm "the consumer has not seen it" deliveries_are 1001

  heading "   The producer restarts. The broker checks back, and the guard asks the database."
  start producer "$bin/order-producer" serve "$database" "$address"
  await "the producer starts" logged producer '^the guard is answering'
  quote "producer " "$work/producer.log"
  await_delivery 1003
  show_ctl txn show "$id"
  confirm "the check-back committed it" reports decider '"check"' txn show "$id"
}

close_shop() {
  heading "Closing."
  await "the consumer acknowledges everything" reports lag 0 group show billing
  confirm "the producer stops cleanly" end producer TERM
  confirm "the consumer stops cleanly" end consumer TERM
  confirm "orders 1001 and 1003 were each delivered once, and 1002 never" deliveries_are 1001 1003
  confirm "nothing is left undecided" test "$(ctl --json txn list)" = "[]"
  confirm "the broker stops cleanly" end broker TERM
  confirm "its data and the database are removed" rm -rf -- "$work"
}

say_what_next() {
  local here
  printf -v here '%q' "$(realpath --relative-base="$PWD" -- "$bin")"
  cat <<TEXT

To run a broker of your own, on 127.0.0.1:8081:

   $here/escrow-broker --data-dir ~/escrow-data

and then, in another terminal:

   $here/escrowctl send orders 'my first message'
   $here/escrowctl receive orders --group billing

The programs that you just watched are in producer-sdk/examples and consumer-sdk/examples.
TEXT
}

bin='' preset=release
while (($# > 0)); do
  case $1 in
    --no-install) may_install=false ;;
    --conda) preset=conda ;;
    --bin-dir)
      [[ -d ${2:-} ]] || bad_usage "--bin-dir needs a directory"
      bin=$(realpath -- "$2")
      shift
      ;;
    -h | --help) show_help ;;
    *) bad_usage "unknown argument $1" ;;
  esac
  shift
done

if [[ -z $bin ]]; then
  build --preset "$preset" "${PROGRAMS[@]}"
  bin=$ROOT/build/$preset/bin
fi

work=$(mktemp -d -t escrow-quickstart.XXXXXX)
database=$work/orders.db
trap clean_up EXIT
trap 'exit 130' INT
trap 'exit 143' TERM HUP PIPE

open_shop
order_that_commits
order_that_rolls_back
order_that_survives_a_crash
close_shop
say_what_next
