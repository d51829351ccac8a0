#!/usr/bin/env bash
# Builds and runs Escrow's tests, after installing the Debian packages that are missing.
#
# Usage: tools/test.sh [--no-install] [--no-clients] [--preset NAME] [CTEST_OPTION...]
#   --no-install    Install nothing: name the packages, and stop if any are missing
#   --no-clients    Test no library in clients/, and build only Java's, which other tests need
#   --preset NAME   release (the default), dev (unoptimized), asan (ASan and UBSan) or tsan (TSan)
#   CTEST_OPTION    Passed to ctest, such as -R Escrowctl or -L unit
set -euo pipefail
# shellcheck source=tools/lib/common.sh
source "$(dirname -- "$(readlink -f -- "$0")")/lib/common.sh"

preset=release
build_options=()
ctest_options=()
while (($# > 0)); do
  case $1 in
    --no-install) may_install=false ;;
    --no-clients)
      build_options+=(--no-clients --java)
      ctest_options+=(--label-exclude '^clients$')
      ;;
    --preset)
      (($# > 1)) || bad_usage "--preset needs a name"
      preset=$2
      shift
      ;;
    --conda) bad_usage "the tests need Debian 12's servers and tools, so run them in a container of it" ;;
    -h | --help) show_help ;;
    *) ctest_options+=("$1") ;;
  esac
  shift
done

build --tests --preset "$preset" "${build_options[@]}"
cd "$ROOT"
# Tests spend much of their time waiting for the disk or for each other's processes.
exec ctest --preset "$preset" --parallel $((2 * $(job_count))) "${ctest_options[@]}"
