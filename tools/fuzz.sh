#!/usr/bin/env bash
# Runs the libFuzzer targets under ASan and UBSan. See docs/testing.md.
#
# Usage: tools/fuzz.sh [--no-install] [--seconds N] [TARGET...]
#        tools/fuzz.sh [--no-install] --replay FILE TARGET
#   --no-install    Install nothing: name the packages, and stop if any are missing
#   --seconds N     How long to run each target (10)
#   --replay FILE   Run the target on this input alone
#   TARGET          The NAME of a NAME_target.cc under tests/fuzz, such as log. Without one, all run.
#
# One target runs on each core, or as many at once as CMAKE_BUILD_PARALLEL_LEVEL says.
# The corpus grows in build/fuzz/corpus, and an input that fails is kept in build/fuzz.
set -euo pipefail
# shellcheck source=tools/lib/common.sh
source "$(dirname -- "$(readlink -f -- "$0")")/lib/common.sh"

seconds=10
replay=
targets=()
while (($# > 0)); do
  case $1 in
    --no-install) may_install=false ;;
    --seconds)
      [[ ${2:-} =~ ^[1-9][0-9]*$ ]] || bad_usage "--seconds needs a number above 0"
      seconds=$2
      shift
      ;;
    --replay)
      [[ -f ${2:-} ]] || bad_usage "--replay needs a file"
      replay=$(realpath -- "$2")
      shift
      ;;
    -h | --help) show_help ;;
    -*) bad_usage "unknown option $1" ;;
    *) targets+=("$1") ;;
  esac
  shift
done
[[ -z $replay ]] || ((${#targets[@]} == 1)) || bad_usage "--replay needs one target"

build --preset asan escrow-fuzz
export fuzzer=$ROOT/build/asan/bin/escrow-fuzz
mkdir -p "$ROOT/build/fuzz"
cd "$ROOT/build/fuzz"
known=$(ESCROW_FUZZ_SEEDS=corpus "$fuzzer")
((${#targets[@]} > 0)) || mapfile -t targets <<<"$known"

for target in "${targets[@]}"; do
  grep -qxF -- "$target" <<<"$known" || bad_usage "no target is called $target"
done
[[ -z $replay ]] || ESCROW_FUZZ_TARGET=${targets[0]} exec "$fuzzer" "$replay"

# fuzz SECONDS TARGET: prints its result in one piece, so that those of parallel jobs do not mix.
fuzz() {
  if ESCROW_FUZZ_TARGET=$2 "$fuzzer" -max_total_time="$1" -timeout=60 \
    -artifact_prefix="$PWD/$2-" "corpus/$2" >"$2.log" 2>&1; then
    printf '%s: %s\n' "$2" "$(grep -w DONE "$2.log")"
  else
    printf '%s\n%s failed.\n' "$(tail -n 80 "$2.log")" "$2"
    return 1
  fi
}
export -f fuzz
printf '%s\n' "${targets[@]}" | xargs -n 1 -P "$(job_count)" bash -c 'fuzz "$@"' - "$seconds" ||
  die "a target failed. To see it again: tools/fuzz.sh --replay FILE TARGET"
