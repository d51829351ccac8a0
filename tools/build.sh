#!/usr/bin/env bash
# Builds Escrow into build/release/bin/, after installing the Debian packages that are missing.
#
# Usage: tools/build.sh [--no-install] [--tests] [TARGET...]
#   --no-install   Install nothing: name the packages, and stop if any are missing
#   --tests        Build the tests too
#   TARGET         Build only this, such as escrow-broker
#
# CMAKE_BUILD_PARALLEL_LEVEL sets the number of jobs, which otherwise fits the cores and the memory.
set -euo pipefail
# shellcheck source=tools/lib/common.sh
source "$(dirname -- "$(readlink -f -- "$0")")/lib/common.sh"

tests=false
packages=("${BUILD_PACKAGES[@]}")
targets=()
for argument; do
  case $argument in
    --no-install) may_install=false ;;
    --tests) tests=true packages+=("${TEST_PACKAGES[@]}") ;;
    -h | --help) show_help ;;
    -*) bad_usage "unknown option $argument" ;;
    *) targets+=("$argument") ;;
  esac
done

require_packages "${packages[@]}"
build release "$tests" "${targets[@]}"
say "The programs are in $ROOT/build/release/bin."
