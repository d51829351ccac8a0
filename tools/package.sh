#!/usr/bin/env bash
# Builds the .deb files into build/packages/, after installing the Debian packages that are missing.
#
# Usage: tools/package.sh [--no-install] [--java]
#   --no-install    Install nothing: name the packages, and stop if any are missing
#   --java          Make libescrow-java too
set -euo pipefail
# shellcheck source=tools/lib/common.sh
source "$(dirname -- "$(readlink -f -- "$0")")/lib/common.sh"

packages=("${BUILD_PACKAGES[@]}" "${DEB_PACKAGES[@]}")
build_options=()
while (($# > 0)); do
  case $1 in
    --no-install) may_install=false ;;
    --java)
      packages+=("${JAVA_PACKAGES[@]}")
      build_options+=(--java)
      ;;
    -h | --help) show_help ;;
    *) bad_usage "unknown argument $1" ;;
  esac
  shift
done

require_packages "${packages[@]}"
build "${build_options[@]}"

output=$ROOT/build/packages
rm -rf -- "$output"
cpack --config "$ROOT/build/release/CPackConfig.cmake" -B "$output" >/dev/null
rm -rf -- "$output/_CPack_Packages"
say "The packages are:"
printf '  %s\n' "$output"/*.deb
