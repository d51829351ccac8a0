# shellcheck shell=bash
# Background processes by name. Each writes to $work/NAME.log.
# The script sets `work`, and defines `give_up WHAT [NAME]`, which exits; NAME has ended too soon.
# shellcheck disable=SC2154  # For `work`.

readonly PATIENCE_SECONDS=60

declare -A pids=()

# start NAME COMMAND...
start() {
  local name=$1
  shift
  : >"$work/$name.log"
  "$@" </dev/null >>"$work/$name.log" 2>&1 &
  pids[$name]=$!
}

is_running() { grep -qx "${pids[$1]:-none}" <<<"$(jobs -pr)"; }

# logged NAME PATTERN
logged() { grep -q -- "$2" "$work/$1.log"; }

# await WHAT COMMAND...: waits until the command succeeds.
await() {
  local what=$1 deadline=$((SECONDS + PATIENCE_SECONDS)) name
  shift
  until "$@"; do
    for name in "${!pids[@]}"; do
      is_running "$name" || give_up "$what" "$name"
    done
    ((SECONDS < deadline)) || give_up "$what"
    sleep 0.05
  done
}

# is_ready NAME and address_of NAME are for brokers.
is_ready() { logged "$1" '^ready on .*:[0-9]'; }
address_of() { sed -n 's/^ready on \([^ ]*\).*/\1/p' "$work/$1.log"; }
