#!/usr/bin/env bash
# Measures Escrow beside RabbitMQ, a PostgreSQL outbox, and the bare disk and gRPC, after installing
# the Debian packages that are missing. It starts and stops every server itself, on loopback.
# The rounds take about six minutes, and the soak ten. See docs/performance.md.
#
# Usage: tools/compare.sh [--no-install] [--write-docs] [OPTION...]
#   --no-install            Install nothing: name the packages, and stop if any are missing
#   --write-docs            Put what was measured into docs/performance.md and docs/comparison.svg
#   --rows A,B              Of 1, 64, 256, consume, connections, rocketmq, 4096, rate, large, soak (all)
#   --contenders A,B        Of escrow, rocketmq, rabbitmq, postgres, disk, grpc (all)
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
build escrow-compare >&2
exec "$ROOT/build/release/bin/escrow-compare" "${options[@]}"
