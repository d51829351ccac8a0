#!/usr/bin/env bash
# Runs etcd and three brokers in network namespaces of their own, under load and faults, and then
# checks the history. See docs/testing.md.
#
# Usage: tools/faults.sh [--no-install] [--faults N] [--seed N] [--loopback]
#   --no-install   Install nothing: name the packages, and stop if any are missing
#   --faults N     How many to apply, up to 2000; each takes about five seconds (200)
#   --seed N       Chooses the faults; their timing still varies (random)
#   --loopback     Use no namespaces, and so no partitions. Otherwise it fails if it cannot make them
set -euo pipefail
# shellcheck source=tools/lib/common.sh
source "$(dirname -- "$(readlink -f -- "$0")")/lib/common.sh"

options=(--faults=200 "--seed=$SRANDOM")
while (($# > 0)); do
  case $1 in
    --no-install) may_install=false ;;
    --faults | --seed)
      [[ ${2:-} =~ ^[0-9]+$ ]] || bad_usage "$1 needs a number"
      options+=("$1=$2")
      shift
      ;;
    --loopback) options+=("$1") ;;
    -h | --help) show_help ;;
    *) bad_usage "unknown option $1" ;;
  esac
  shift
done

build --tests cluster_faults_test >&2
exec "$ROOT/build/release/tests/bin/cluster_faults_test" \
  --gtest_filter=ClusterFaults.BreakNoPromise "${options[@]}"
