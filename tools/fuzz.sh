#!/usr/bin/env bash
# Runs the libFuzzer targets under ASan and UBSan. See docs/testing.md.
#
# Usage: tools/fuzz.sh [--no-install] [--seconds N] [TARGET...]
#        tools/fuzz.sh [--no-install] --replay FILE TARGET
#   --no-install    Install nothing: name the packages, and stop if any are missing
#   --seconds N     How long to run each target (10)
#   --replay FILE   Run the target on this input alone
#   TARGET          A name from tests/fuzz/targets.h, such as log or requests. Without one, all run.
#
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

require_packages "${FUZZ_PACKAGES[@]}"
build --preset fuzz escrow-fuzz
cd "$ROOT/build/fuzz"
known=$(ESCROW_FUZZ_SEEDS=corpus bin/escrow-fuzz)
((${#targets[@]} > 0)) || mapfile -t targets <<<"$known"

for target in "${targets[@]}"; do
  grep -qxF -- "$target" <<<"$known" || bad_usage "no target is called $target"
  export ESCROW_FUZZ_TARGET=$target
  [[ -z $replay ]] || exec bin/escrow-fuzz "$replay"
  if ! bin/escrow-fuzz -max_total_time="$seconds" -timeout=60 -artifact_prefix="$PWD/$target-" \
    "corpus/$target" >"$target.log" 2>&1; then
    tail -n 80 "$target.log"
    die "$target failed. To see it again: tools/fuzz.sh --replay FILE $target"
  fi
  say "$target: $(grep -w DONE "$target.log")"
done
