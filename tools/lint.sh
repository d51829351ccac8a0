#!/usr/bin/env bash
# Runs clang-format, shellcheck, ESLint, tsc, Checkstyle, gofmt, go vet, Ruff and clang-tidy.
# The libraries in clients/ have linters of their own, which it runs too. Any finding is an error.
#
# Usage: tools/lint.sh [--no-install] [--no-clients] [--fix-format] [--build-dir DIR] [FOLDER...]
#   --no-install      Install nothing: name the packages, and stop if any are missing
#   --no-clients      Leave out the linters of those libraries
#   --fix-format      Format the files instead of complaining
#   --build-dir DIR   Use this finished build instead of configuring build/lint
#   FOLDER            Lint only this, named from the project's root, such as broker/core
set -euo pipefail
# shellcheck source=tools/lib/common.sh
source "$(dirname -- "$(readlink -f -- "$0")")/lib/common.sh"

build_dir=
clients=true
format_options=(--dry-run --Werror)
folders=()
while (($# > 0)); do
  case $1 in
    --no-install) may_install=false ;;
    --no-clients) clients=false ;;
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

# The same, less what belongs to a library that has linters of its own.
unclaimed_files() {
  project_files "$1" | { grep -vE "^(tests/)?($(client_scripts lint | cut -d / -f 1,2 | paste -sd '|'))/" || true; }
}

# Whether one of the folders holds this library, or is a part of it or of its tests.
is_chosen() {
  local folder
  for folder in "${folders[@]}"; do
    [[ $folder != . && $1/ != "$folder"/* && ${folder#tests/}/ != "$1"/* ]] || return 0
  done
  return 1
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

# clang-tidy needs the compile commands and the generated code, but nothing compiled.
generate_sources() {
  cmake --preset lint >/dev/null
  ninja -C "$build_dir" -t targets rule CUSTOM_COMMAND | grep -E '^[^/].*\.(h|cc)$' |
    xargs -d '\n' ninja -C "$build_dir" --quiet
}

# Prints a unit's findings in one piece, so that those of parallel jobs do not mix.
tidy_unit() {
  local findings
  # The commands are GCC's, and its warnings are the build's concern.
  findings=$(clang-tidy-22 --quiet -p "$build_dir" --config-file=.clang-tidy --extra-arg=-w "$1" 2>&1) &&
    return
  printf '%s\n' "$findings"
  return 1
}

require_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}" "${LINT_PACKAGES[@]}"
require_node_modules
require_rocketmq_clients
cd "$ROOT"
failed=()

say "clang-format"
project_files '\.(h|c|cc)$' | xargs -r -d '\n' clang-format-22 "${format_options[@]}" ||
  failed+=(clang-format)

say "shellcheck"
project_files '\.sh$|^\.ci/run$|/debian/(post|pre)[a-z]+$' | xargs -r -d '\n' shellcheck --external-sources ||
  failed+=(shellcheck)

say "ESLint"
unclaimed_files '\.js$' | xargs -r -d '\n' node_modules/.bin/eslint --max-warnings 0 ||
  failed+=(eslint)

say "tsc"
unclaimed_files '/jsconfig\.json$' | xargs -r -d '\n' -n 1 node_modules/.bin/tsc --project ||
  failed+=(tsc)

say "Checkstyle"
unclaimed_files '\.java$' | xargs -r -d '\n' checkstyle -c clients/java/checkstyle.xml ||
  failed+=(checkstyle)

say "gofmt and go vet"
go=$CLIENTS_DIR/bin/go
unformatted=$(unclaimed_files '\.go$' | xargs -r -d '\n' "$("$go" env GOROOT)/bin/gofmt" -d) || failed+=(gofmt)
[[ -z $unformatted ]] || { say "$unformatted" && failed+=(gofmt); }
while IFS= read -r module; do
  # With the flags of the tests' build, whose compiled packages it can then use.
  CGO_ENABLED=0 "$go" -C "${module%/go.mod}" vet -trimpath -gcflags='all=-N -l -dwarf=false' ./... ||
    failed+=("go vet")
done < <(unclaimed_files '/go\.mod$')

say "Ruff"
for verb in check 'format --check'; do
  # shellcheck disable=SC2086  # The verb is two words.
  unclaimed_files '\.py$' | xargs -r -d '\n' "$CLIENTS_DIR/venv/bin/ruff" $verb --quiet --no-cache ||
    failed+=("ruff $verb")
done

for script in $(client_scripts lint); do
  if $clients && is_chosen "${script%/scripts/*}"; then
    say "$script"
    "$script" || failed+=("$script")
  fi
done

if [[ -z $build_dir ]]; then
  build_dir=$ROOT/build/lint
  generate_sources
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
