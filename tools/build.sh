#!/usr/bin/env bash
# Builds Escrow into build/release/bin/, after installing the Debian packages that are missing.
#
# Usage: tools/build.sh [--no-install] [--tests] [--java] [--preset NAME] [TARGET...]
#   --no-install    Install nothing: name the packages, and stop if any are missing
#   --tests         Build the tests too
#   --java          Build the Java library too, into build/release/java/
#   --preset NAME   Build with dev (quickest), asan or tsan, tests included, into build/NAME
#   TARGET          Build only this, such as escrow-broker
#
# CMAKE_BUILD_PARALLEL_LEVEL sets the number of jobs, which otherwise fits the cores and the memory.
set -euo pipefail
# shellcheck source=tools/lib/common.sh
source "$(dirname -- "$(readlink -f -- "$0")")/lib/common.sh"

preset=release
tests=false
packages=("${BUILD_PACKAGES[@]}")
# Without --tests or --java, a build directory that has them keeps them.
cmake_options=()
targets=()
while (($# > 0)); do
  case $1 in
    --no-install) may_install=false ;;
    --tests) tests=true ;;
    --java)
      packages+=("${JAVA_PACKAGES[@]}")
      cmake_options+=(-DESCROW_BUILD_JAVA=ON)
      ;;
    --preset)
      (($# > 1)) || bad_usage "--preset needs a name"
      preset=$2
      shift
      ;;
    -h | --help) show_help ;;
    -*) bad_usage "unknown option $1" ;;
    *) targets+=("$1") ;;
  esac
  shift
done

if $tests || [[ $preset != release ]]; then
  packages+=("${TEST_PACKAGES[@]}")
  cmake_options+=(-DESCROW_BUILD_TESTS=ON)
fi
require_packages "${packages[@]}"
if $tests || [[ $preset != release ]]; then require_node_modules; fi
say "Building in $ROOT/build/$preset. The first time, this takes a few minutes."
cmake -S "$ROOT" --preset "$preset" "${cmake_options[@]}" >/dev/null
cmake --build "$ROOT/build/$preset" --parallel "$(job_count)" --target "${targets[@]:-all}"
