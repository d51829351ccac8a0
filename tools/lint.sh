#!/usr/bin/env bash
# Runs clang-format, shellcheck, ESLint, tsc, Checkstyle and clang-tidy. Any finding is an error.
#
# Usage: tools/lint.sh [--no-install] [--fix-format] [--build-dir DIR] [FOLDER...]
#   --no-install      Install nothing: name the packages, and stop if any are missing
#   --fix-format      Format the files instead of complaining
#   --build-dir DIR   Use this finished build instead of bringing build/release up to date
#   FOLDER            Lint only this, named from the project's root, such as broker/core
set -euo pipefail
# shellcheck source=tools/lib/common.sh
source "$(dirname -- "$(readlink -f -- "$0")")/lib/common.sh"

build_dir=
format_options=(--dry-run --Werror)
folders=()
while (($# > 0)); do
  case $1 in
    --no-install) may_install=false ;;
    --fix-format) format_options=(-i) ;;
    --build-dir)
      [[ -f ${2:-}/compile_commands.json ]] || bad_usage "--build-dir needs a build directory"
      build_dir=$(realpath -- "$2")
      shift
      ;;
    -h | --help) show_help ;;
    -*) bad_usage "unknown option $1" ;;
    *)
      [[ -d $ROOT/$1 ]] || bad_usage "the project has no folder $1"
      folders+=("$(realpath --relative-to="$ROOT" -- "$ROOT/$1")")
      ;;
  esac
  shift
done
((${#folders[@]} > 0)) || folders=(.)

# Keeps the paths on standard input that match the pattern and exist.
existing_files() {
  local file
  while IFS= read -r file; do
    if [[ $file =~ $1 && -f $file ]]; then say "$file"; fi
  done
}

project_files() {
  git -c core.quotePath=false ls-files --cached --others --exclude-standard -- "${folders[@]}" |
    existing_files "$1"
}

# What the compiler is given, less generated code. Most are unity files, which include a target's
# sources, so the headers of gRPC are parsed once for all of them.
translation_units() {
  local unit folder
  sed -n 's/^ *"file": "\(.*\)",\{0,1\}$/\1/p' "$build_dir/compile_commands.json" | sort -u |
    while IFS= read -r unit; do
      [[ $unit != *.pb.cc ]] || continue
      for folder in "${folders[@]}"; do
        if [[ $folder == . || $unit == "$build_dir/$folder"/* || $unit == "$ROOT/$folder"/* ]]; then
          say "$unit"
          break
        fi
      done
    done
}

# Prints a unit's findings in one piece, so that those of parallel jobs do not mix.
tidy_unit() {
  local findings
  # The commands are GCC's, and its warnings are the build's concern.
  findings=$(clang-tidy-19 --quiet -p "$build_dir" --config-file=.clang-tidy --extra-arg=-w "$1" 2>&1) &&
    return
  printf '%s\n' "$findings"
  return 1
}

require_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" "${LINT_PACKAGES[@]}"
require_node_modules
cd "$ROOT"
failed=()

say "clang-format"
project_files '\.(h|c|cc)$' | xargs -r -d '\n' clang-format-19 "${format_options[@]}" ||
  failed+=(clang-format)

say "shellcheck"
project_files '\.sh$|^\.ci/run$|/debian/(post|pre)[a-z]+$' | xargs -r -d '\n' shellcheck --external-sources ||
  failed+=(shellcheck)

say "ESLint"
project_files '\.js$' | xargs -r -d '\n' node_modules/.bin/eslint --max-warnings 0 ||
  failed+=(eslint)

say "tsc"
project_files '/jsconfig\.json$' | xargs -r -d '\n' -n 1 node_modules/.bin/tsc --project ||
  failed+=(tsc)

say "Checkstyle"
project_files '\.java$' | xargs -r -d '\n' checkstyle -c java-sdk/checkstyle.xml ||
  failed+=(checkstyle)

if [[ -z $build_dir ]]; then
  build --tests
  build_dir=$ROOT/build/release
fi
mapfile -t units < <(translation_units)
say "clang-tidy: ${#units[@]} translation units"
if ((${#units[@]} > 0)); then
  export build_dir
  export -f tidy_unit
  # shellcheck disable=SC2016  # The inner shell expands it.
  printf '%s\0' "${units[@]}" | xargs -0 -n 1 -P "$(job_count)" bash -c 'tidy_unit "$1"' - ||
    failed+=(clang-tidy)
elif [[ -n $(project_files '\.cc?$') ]]; then
  die "no target is declared in ${folders[*]}. Name the folder that has the CMakeLists.txt."
fi

((${#failed[@]} == 0)) || die "there are findings from ${failed[*]}."
say "No findings."
