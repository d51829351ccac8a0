#!/usr/bin/env bash
# Runs etcd and three brokers in network namespaces of their own, under load and faults, and then
# checks the history. See docs/testing.md.
#
# Usage: tools/faults.sh [--no-install] [--faults N] [--seed N] [--only FAULT] [--loopback]
#                        [--upgrade-from PROGRAM [--kill-leader-after N]]
#   --no-install            Install nothing: name the packages, and stop if any are missing
#   --faults N              How many to apply, up to 2000; each takes about four seconds (200)
#   --seed N                Chooses the faults; their timing still varies (random)
#   --only FAULT            Apply only this kind, by the name that a run prints, such as kill-leader
#   --loopback              Use no namespaces, and so no partitions and no full disk. Otherwise it
#                           fails if it cannot make them
#   --upgrade-from PROGRAM  Found the cluster with this escrow-broker of the last release, and
#                           upgrade it node by node before the faults
#   --kill-leader-after N   Kill the leader once N nodes are upgraded, from 0 to 2
set -euo pipefail
# shellcheck source=tools/lib/common.sh
source "$(dirname -- "$(readlink -f -- "$0")")/lib/common.sh"

options=(--faults=200 "--seed=$SRANDOM")
while (($# > 0)); do
  case $1 in
    --no-install) may_install=false ;;
    --faults | --seed | --kill-leader-after)
      [[ ${2:-} =~ ^[0-9]+$ ]] || bad_usage "$1 needs a number"
      options+=("$1=$2")
      shift
      ;;
    --only | --upgrade-from)
      [[ -n ${2:-} ]] || bad_usage "$1 needs a value"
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
