#!/usr/bin/env bash
# Builds the .deb files and a tarball for any Linux into build/packages/, after installing the Debian
# packages that are missing. It runs on Debian 12.
#
# Usage: tools/package.sh [--no-install] [--java] [--tarball]
#   --no-install    Install nothing: name the packages, and stop if any are missing
#   --java          Make libescrow-java too
#   --tarball       Make only the tarball
set -euo pipefail
# shellcheck source=tools/lib/common.sh
source "$(dirname -- "$(readlink -f -- "$0")")/lib/common.sh"

packages=("${BUILD_PACKAGES[@]}" "${DEB_PACKAGES[@]}")
build_options=()
debs=true
while (($# > 0)); do
  case $1 in
    --no-install) may_install=false ;;
    --java) build_options+=(--java) ;;
    --tarball) debs=false ;;
    -h | --help) show_help ;;
    *) bad_usage "unknown argument $1" ;;
  esac
  shift
done

is_debian_12 ||
  die "this packs Debian 12's libraries. Elsewhere, run it in a container: see docs/install.md#the-tarball."
require_packages "${packages[@]}"
build "${build_options[@]}" all portable-start

output=$ROOT/build/packages
rm -rf -- "$output"
if $debs; then
  cpack --config "$ROOT/build/release/CPackConfig.cmake" -B "$output" >/dev/null
  rm -rf -- "$output/_CPack_Packages"
fi
"$ROOT/tools/packaging/tarball.sh" "$ROOT/build/release" "$output"
say "The packages are:"
printf '  %s\n' "$output"/*
