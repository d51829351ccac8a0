#!/usr/bin/env bash
# Builds Escrow into build/release/bin/, after installing the Debian packages that are missing.
#
# Usage: tools/build.sh [--no-install] [--conda] [--tests] [--no-clients] [--java] [--preset NAME] [TARGET...]
#   --no-install    Install nothing: name the packages, and stop if any are missing
#   --conda         On any Linux: build with conda-forge's compiler and libraries, into build/conda/bin/
#   --tests         Build the tests too, and the libraries in clients/
#   --no-clients    With --tests, leave those libraries out, as a sanitizer or a TARGET does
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
clients=true
java=false
packages=("${BUILD_PACKAGES[@]}")
# Without --tests or --java, a build directory that has them keeps them.
cmake_options=()
targets=()
while (($# > 0)); do
  case $1 in
    --no-install) may_install=false ;;
    --conda) preset=conda ;;
    --tests) tests=true ;;
    --no-clients) clients=false ;;
    --java)
      java=true
      cmake_options+=(-DESCROW_INSTALL_JAVA=ON)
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

# The other presets always have the tests.
tests_too=$tests
[[ $preset == release || $preset == conda ]] || tests_too=true
if [[ $preset == conda ]] && $tests; then
  bad_usage "the tests need Debian 12's servers and tools, so they cannot be built with --conda"
fi
if [[ $preset != conda ]] && ! is_debian_12; then
  say "This system is not Debian 12, whose packages this script knows. If they do not fit:"
  say "  to build, add --conda, which takes the compiler and the libraries from conda-forge;"
  say "  to run the tests, use a container of Debian 12. See docs/install.md#other-systems."
  # Another compiler has other warnings.
  cmake_options+=(-DESCROW_WARNINGS_AS_ERRORS=OFF)
fi

if $tests_too; then
  # Before apt, so that a machine that cannot get Go learns so at once.
  if $may_install; then require_go; fi
  packages+=("${TEST_PACKAGES[@]}")
  cmake_options+=(-DESCROW_BUILD_TESTS=ON)
fi
[[ $preset != [at]san ]] || packages+=("${SANITIZER_PACKAGES[@]}")
# TSan gets the tests that have threads and make no call of gRPC, which Debian does not build for it.
if [[ $preset == tsan ]] && ((${#targets[@]} == 0)); then targets=(test_kit_test threads_test); fi
if [[ $preset == conda ]]; then require_conda_toolchain; else require_packages "${packages[@]}"; fi
if $tests_too; then
  require_node_modules
  require_rocketmq_clients
  require_deploy_tools
fi
say "Building in $ROOT/build/$preset. The first time, this takes a few minutes."
cmake -S "$ROOT" --preset "$preset" "${cmake_options[@]}" >/dev/null
cmake --build "$ROOT/build/$preset" --parallel "$(job_count)" --target "${targets[@]:-all}"

[[ $preset != [at]san && ${#targets[@]} == 0 ]] || clients=false
for script in $(client_scripts build); do
  if { $tests && $clients; } || { $java && [[ $script == clients/java/* ]]; }; then "$ROOT/$script"; fi
done
