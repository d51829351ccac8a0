#!/usr/bin/env bash
# Where the system refuses packet filters, the trial fails instead of passing without partitions.
#
# Usage: no_partitions_test.sh CLUSTER_FAULTS_TEST
set -euo pipefail

stubs=$(mktemp -d)
trap 'rm -rf -- "$stubs"' EXIT
printf '#!/bin/sh\ncat >/dev/null\necho "Operation not permitted" >&2\nexit 1\n' >"$stubs/nft"
chmod +x "$stubs/nft"

status=0
output=$(PATH=$stubs:$PATH "$1" --gtest_filter=ClusterFaults.BreakNoPromise 2>&1) || status=$?
printf '%s\n' "$output"
((status == 1)) && [[ $output == "Cannot make the network namespaces"*"Operation not permitted"* ]]
