#!/usr/bin/env bash
# Plants known bugs in copies of the broker's sources, one at a time, and fails unless the simulation
# of a cluster catches each. tests/sim/planted_bugs.sh lists them. See docs/testing.md.
#
# Usage: tools/plant-bugs.sh [--no-install | --no-build] [--first N] [--seeds N] [BUG...]
#        tools/plant-bugs.sh --check
#   --no-install   Install nothing: name the packages, and stop if any are missing
#   --no-build     Take escrow-sim as it is in build/release
#   --first N      The first seed (1)
#   --seeds N      The most to run for each bug (500)
#   --check        Build nothing, and only check that each edit still applies
#   BUG            Plant only these
set -euo pipefail
# shellcheck source=tools/lib/common.sh
source "$(dirname -- "$(readlink -f -- "$0")")/lib/common.sh"

release=$ROOT/build/release
work=$ROOT/build/planted
first=1
seeds=500
only_check=false
no_build=false
declare -A wanted=()
while (($# > 0)); do
  case $1 in
    --no-install) may_install=false ;;
    --no-build) no_build=true ;;
    --check) only_check=true ;;
    --first | --seeds)
      [[ ${2:-} =~ ^[0-9]+$ ]] || bad_usage "$1 needs a number"
      printf -v "${1#--}" %s "$2"
      shift
      ;;
    -h | --help) show_help ;;
    -*) bad_usage "unknown option $1" ;;
    *) wanted[$1]=true ;;
  esac
  shift
done

names=()
declare -A judges=() files=() texts=()

# bug NAME JUDGE FILE OLD NEW [OLD NEW]...
bug() {
  local name=$1 judge=$2 file=$3 text
  shift 3
  text=$(<"$ROOT/$file")
  while (($# > 0)); do
    [[ $text == *"$1"* && $text != *"$1"*"$1"* ]] ||
      die "the bug $name no longer applies, since $file does not have this exactly once: $1"
    text=${text/"$1"/"$2"}
    shift 2
  done
  ((${#wanted[@]} == 0)) || [[ -v wanted[$name] ]] || return 0
  [[ -v files[$name] ]] || names+=("$name")
  judges[$name]=$judge files[$name]+=" $file" texts[$name/$file]=$text
}

# Leaves the file's time alone if it has this text already.
write_if_changed() {
  [[ -e $1 && $(<"$1") == "$2" ]] || printf '%s\n' "$2" >"$1"
}

# The release build compiles a library's files together, and inlines one into another. So the files
# that share a unit with the edited one are compiled anew too, singly and once for all bugs.
files_compiled_with() {
  local file
  for file in ${files[$1]}; do
    grep -rlF --include='unity_*.cxx' "$ROOT/$file\"" "$release/broker" "$release/storage"
  done | sort -u | xargs -d '\n' sed -n "s|^#include \"$ROOT/\(.*\)\"\$|\1|p"
}

describe_build() {
  local commands compile link name file source object objects
  local -A described=()
  commands=$(ninja -C "$release" -t commands escrow-sim)
  compile=$(grep -F escrow_cluster.dir/Unity/unity_0_cxx.cxx.o <<<"$commands" | head -n 1)
  link=$(tail -n 1 <<<"$commands")
  cat <<END
rule compile
  command = ${compile%% -MD *} -O0 -w -MD -MF \$out.d -o \$out -c \$in \$flags
  depfile = \$out.d
  deps = gcc
rule link
  command = cd $release ${link/ -o tests\/bin\/escrow-sim / -o \$out \$in }
build $work/headers.h.gch: compile $work/headers.h
END
  for name in "${names[@]}"; do
    objects=()
    for file in $(files_compiled_with "$name"); do
      source=$ROOT/$file object=$work/sound/$file.o
      if [[ -v texts[$name/$file] ]]; then
        source=$work/$name-${file##*/} object=$source.o
        write_if_changed "$source" "${texts[$name/$file]}"
      fi
      objects+=("$object")
      [[ ! -v described[$object] ]] || continue
      described[$object]=true
      say "build $object: compile $source | $work/headers.h.gch"
      say "  flags = -include $work/headers.h"
    done
    say "build $work/$name: link ${objects[*]} | $release/tests/bin/escrow-sim"
  done
}

# shellcheck source=tests/sim/planted_bugs.sh
source "$ROOT/tests/sim/planted_bugs.sh"
for name in "${!wanted[@]}"; do
  [[ -v files[$name] ]] || bad_usage "there is no bug $name"
done
if $only_check; then
  say "All ${#names[@]} bugs still apply."
  exit 0
fi

$no_build || build --tests escrow-sim >&2
mkdir -p "$work"
write_if_changed "$work/headers.h" '#include "broker/cluster/node.h"'
describe_build >"$work/build.ninja"

missed=0
for name in "${names[@]}"; do
  built=$(ninja -C "$work" -j "$(job_count)" "$work/$name") || die "$name does not build: $built"
  options=(--cluster)
  [[ ${judges[$name]} == rule ]] || options+=(--ignore-rules)
  if output=$("$work/$name" "${options[@]}" --fail-fast --first "$first" --seeds "$seeds" 2>&1); then
    printf '%-34s MISSED by %d seeds\n' "$name" "$seeds"
    missed=$((missed + 1))
    continue
  fi
  [[ $output =~ Seed\ ([0-9]+)\ failed ]] || die "the simulator with $name did not run: $output"
  seed=${BASH_REMATCH[1]}
  if ! "$release/tests/bin/escrow-sim" "${options[@]}" --first "$seed" --seeds 1 &>/dev/null; then
    printf '%-34s UNPROVEN, since seed %d also fails without it\n' "$name" "$seed"
    missed=$((missed + 1))
    continue
  fi
  complaint=$(grep -v -m 1 '^Seed ' <<<"$output" || say "the broker crashed")
  printf '%-34s %-7s seed %-4d %.140s\n' "$name" "${judges[$name]}" "$seed" "${complaint#*ms: }"
done
((missed == 0)) || die "$missed of ${#names[@]} bugs were missed."
say "All ${#names[@]} bugs were caught. To replay one: build/planted/BUG --cluster --replay SEED"
