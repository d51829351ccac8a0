# shellcheck shell=bash
# What the packaging tests share. Each takes the build directory and the project's version.
set -euo pipefail

root=$(realpath -- "$(dirname -- "${BASH_SOURCE[0]}")/../..")
# shellcheck disable=SC2034  # The tests use them.
build=$1 version=$2
work=$(mktemp -d -t 'escrow-packaging.XXXXXX')
broker_pid=

clean_up() {
  if [[ -n $broker_pid ]]; then kill "$broker_pid" && wait "$broker_pid"; fi
  rm -rf -- "$work"
}
trap clean_up EXIT
trap 'exit 143' INT TERM
cd "$work"
cp -r "$root/tests/packaging/service" "$root/tests/packaging/manager" .
unset "${!ESCROW_@}" LD_LIBRARY_PATH

fail() {
  printf 'FAILED: %s\n' "$*" >&2
  exit 1
}

# expect_text TEXT PIECE...: the text has each piece, however its lines are broken.
expect_text() {
  local piece text
  text=$(tr -s '[:space:]' ' ' <<<"$1")
  for piece in "${@:2}"; do
    [[ $text == *"$piece"* ]] || fail "'$piece' is not in: $1"
  done
}

expect_none() { [[ -z $2 ]] || fail "there should be no $1: $2"; }

expect_files() {
  local file
  for file; do [[ -s $file ]] || fail "$file is missing"; done
}

# start_broker PROGRAM FLAG...: sets `address`.
start_broker() {
  : >broker.out
  "$@" --data-dir "$work/data" --listen 127.0.0.1:0 >>broker.out &
  broker_pid=$!
  until grep -q '^ready on .*:[0-9]' broker.out; do
    kill -0 "$broker_pid" || fail "the broker ended"
    sleep 0.05
  done
  address=$(sed -n 's/^ready on \([^ ]*\).*/\1/p' broker.out)
}

# configure PROJECT BUILD_DIR CMAKE_OPTION...
configure() { cmake -G Ninja -S "$1" -B "$2" "${@:3}"; }

compile() { cmake --build "$1" --parallel 2; }

# expect_service_works BUILD_DIR [XA_LIBRARY]
expect_service_works() {
  local output
  output=$("$1/service" "$address" "$1" "${@:2}")
  expect_text "$output" "received teapot" ${2:+"opened the switch"} \
    "apache.rocketmq.v2.Message topic { name: \"$1\" } grpc.health.v1.HealthCheckRequest"
}

# expect_manager_works PREFIX
expect_manager_works() {
  configure manager manager-build "-DCMAKE_PREFIX_PATH=$1"
  compile manager-build
  expect_text "$(manager-build/manager "brokers=$address group=billing")" "opened the switch"
}

# expect_own_symbols_only PREFIX: nothing there can clash with another library. Only an archive may
# have weak symbols of other names, which are inline functions that the linker merges.
expect_own_symbols_only() {
  local symbols
  symbols=$(
    find "$1" -name 'libescrow*.a' -exec nm --defined-only --extern-only {} + | grep ' [BCDRT] ' || true
    find "$1" -name 'libescrow*.so' -exec nm --defined-only --dynamic {} + | grep '^[0-9a-f]* . '
  )
  expect_text "$symbols" _ZN6escrow8Producer7Connect escrow_xa_switch
  expect_none "foreign symbol" "$(grep -v escrow <<<"$symbols")"
  expect_none "symbol of RocketMQ or the health protocol" \
    "$(grep -E '8rocketmq|2frocketmq|4grpc6health|2fhealth' <<<"$symbols")"
}
