#!/usr/bin/env bash
# Runs the broker through simulated faults, one seed after another. See docs/testing.md.
#
# Usage: tools/simulate.sh [--no-install] [--cluster] [--first N] [--seeds N]
#        tools/simulate.sh [--no-install] [--cluster] --replay N
#   --no-install   Install nothing: name the packages, and stop if any are missing
#   --cluster      Three nodes with their etcd, instead of a single broker
#   --first N      The first seed (1)
#   --seeds N      How many to run (1000)
#   --replay N     Run this seed alone, and print every command, reply and fault
set -euo pipefail
# shellcheck source=tools/lib/common.sh
source "$(dirname -- "$(readlink -f -- "$0")")/lib/common.sh"

options=()
while (($# > 0)); do
  case $1 in
    --no-install) may_install=false ;;
    --cluster) options+=("$1") ;;
    --first | --seeds | --replay)
      [[ ${2:-} =~ ^[0-9]+$ ]] || bad_usage "$1 needs a number"
      options+=("$1" "$2")
      shift
      ;;
    -h | --help) show_help ;;
    *) bad_usage "unknown option $1" ;;
  esac
  shift
done

build --tests escrow-sim >&2
exec "$ROOT/build/release/tests/bin/escrow-sim" "${options[@]}"
