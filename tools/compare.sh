#!/usr/bin/env bash
# Measures Escrow beside RocketMQ, RabbitMQ, a PostgreSQL outbox, and the bare disk and gRPC, after
# installing what is missing. It starts and stops every server itself, on loopback.
# The rounds take about eleven minutes, and the soak ten. See docs/performance.md.
#
# Usage: tools/compare.sh [--no-install] [--write-docs] [OPTION...]
#   --no-install            Install nothing: name the packages, and stop if any are missing
#   --write-docs            Put what was measured into docs/performance.md and docs/comparison.svg
#   --rows A,B              Of 1, 1-unawaited, 64, 256, consume, connections,
#                           connections-unawaited, rocketmq, 4096, rate, large,
#                           orders-1, orders-16, orders-64, orders-rate,
#                           remoting, java-1, java-64, soak (all)
#   --contenders A,B        Of escrow, unawaited, rocketmq, rabbitmq, postgres, disk, grpc,
#                           guard, guard-unawaited, outbox-rate, outbox-latency,
#                           remoting, rocketmq-sync, rocketmq-async (all)
#   --rounds N              How often to measure each, up to 100 (3)
#   --duration TIME         Of each measurement, up to 1m (2s)
#   --soak TIME             Of the one long run; 0 leaves it out (10m)
#   --retention-size SIZE   The broker's, in the rows that recycle segments (512MiB)
#   --dir DIR               On the disk to measure; temporary directories go here (/var/tmp)
#   --broker-flag=--A=B     Passed to Escrow's broker; may be repeated
#   --json                  Print one JSON object in place of the tables
set -euo pipefail
# shellcheck source=tools/lib/common.sh
source "$(dirname -- "$(readlink -f -- "$0")")/lib/common.sh"

readonly ROCKETMQ_POM=$ROOT/tools/bench/compare/classic/pom.xml
readonly ROCKETMQ_JARS=$ROOT/build/rocketmq-servers

# chooses OPTION PATTERN: whether the option is left out, or lists a name that matches.
chooses() {
  local option listed=
  for option in "${options[@]}"; do
    [[ $option != "$1="* ]] || listed+=,${option#*=}
  done
  [[ -z $listed || $listed, =~ ,($2), ]]
}

require_rocketmq() {
  require_packages "${ROCKETMQ_PACKAGES[@]}"
  cmp -s "$ROCKETMQ_POM" "$ROCKETMQ_JARS/installed" && return
  $may_install ||
    die "RocketMQ is missing. Run this once without --no-install, which fetches it with Maven."
  say "Installing RocketMQ into $ROCKETMQ_JARS."
  rm -rf -- "$ROCKETMQ_JARS"
  mvn --batch-mode --quiet --strict-checksums --file "$ROCKETMQ_POM" -Djars="$ROCKETMQ_JARS" \
    dependency:copy-dependencies || die "could not install RocketMQ; the reason is above."
  cp -- "$ROCKETMQ_POM" "$ROCKETMQ_JARS/installed"
}

# Becomes the command, in a network namespace that has only loopback.
exec_isolated() {
  local unshare=(unshare --net)
  "${unshare[@]}" true 2>/dev/null || unshare+=(--map-current-user --keep-caps)
  "${unshare[@]}" true ||
    die "RocketMQ needs a network namespace. Run this as root, or leave it out with --contenders."
  exec "${unshare[@]}" sh -c 'ip link set lo up && exec setpriv --ambient-caps=-all "$@"' - "$@"
}

options=()
while (($# > 0)); do
  case ${1%%=*} in
    --no-install) may_install=false ;;
    --write-docs) options+=(--page "$ROOT/docs/performance.md") ;;
    --json) options+=("$1") ;;
    --rows | --contenders | --rounds | --duration | --soak | --retention-size | --dir | --broker-flag)
      if [[ $1 == *=* ]]; then
        options+=("$1")
      else
        (($# > 1)) || bad_usage "$1 needs a value"
        options+=("$1=$2")
        shift
      fi
      ;;
    -h | --help) show_help ;;
    *) bad_usage "unknown option $1" ;;
  esac
  shift
done

if [[ " ${options[*]}" == *" --page "* && " ${options[*]}" == *" --broker-flag="* ]]; then
  bad_usage "--write-docs excludes --broker-flag, since the page is about default settings"
fi

require_packages "${BUILD_PACKAGES[@]}" "${COMPARE_PACKAGES[@]}" >&2
run='exec'
if chooses --rows 'java-[0-9]+' && chooses --contenders 'remoting|rocketmq-a?sync'; then
  require_rocketmq >&2
  options+=(--rocketmq-jars "$ROCKETMQ_JARS")
  if chooses --contenders 'rocketmq-a?sync'; then run=exec_isolated; fi
fi
build escrow-compare >&2
"$run" "$ROOT/build/release/bin/escrow-compare" "${options[@]}"
