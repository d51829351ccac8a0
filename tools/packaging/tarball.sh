#!/usr/bin/env bash
# Packs a finished build's programs with every library that they load, the C library included.
# tools/package.sh runs it. portable_start.cc explains how the programs find those libraries.
#
# Usage: tools/packaging/tarball.sh BUILD_DIR OUTPUT_DIR
set -euo pipefail
shopt -s inherit_errexit
# shellcheck source=tools/lib/common.sh
source "$(dirname -- "$(readlink -f -- "$0")")/../lib/common.sh"

[[ ${1:-} != --help ]] || show_help
(($# == 2)) || bad_usage "give a build directory and an output directory"
build_dir=$1 output=$2

# libraries_of FILE...: prints the path of each library that they need, and of the loader.
libraries_of() {
  local needed
  needed=$(env -u LD_LIBRARY_PATH -u LD_PRELOAD ldd "$@")
  ! grep 'not found' <<<"$needed" >&2 || die "a library is missing."
  sed -n 's/^\t\(.* => \)\{0,1\}\(\/.*\) (0x.*/\2/p' <<<"$needed" | sort -u
}

# MariaDB's client loads these to log in, as to any MySQL 8.
add_login_plugins() {
  mkdir -p "$prefix/lib/escrow/mariadb"
  cp "$(pkg-config --variable=libdir libmariadb)"/libmariadb3/plugin/*.so "$prefix/lib/escrow/mariadb"
}

add_libraries() {
  local library program
  for library; do
    if [[ ${library##*/} == ld-* ]]; then
      for program in "$prefix"/libexec/escrow/*; do
        install -D "$library" "$prefix/lib/escrow/loader/${program##*/}"
      done
    else
      install -m 644 "$library" "$prefix/lib/escrow/"
    fi
  done
}

# Mozilla's alone: this machine's own bundle may have private authorities.
add_authorities() {
  awk 1 /usr/share/ca-certificates/mozilla/*.crt >"$prefix/share/escrow/ca-certificates.crt"
}

# add_licenses LIBRARY...: their terms, and the Debian source packages that they were built from.
add_licenses() {
  local folder=$prefix/share/doc/escrow/libraries package packages
  # dpkg knows a library under either /lib or /usr/lib.
  mapfile -t packages < <(realpath -- "$@" | sed 's|^/usr||; p; s|^|/usr|' |
    xargs -d '\n' dpkg-query --search 2>/dev/null | grep -v '^diversion' | cut -d : -f 1 | sort -u)
  ((${#packages[@]} > 0)) || die "Debian's packages have none of the libraries."
  packages+=(ca-certificates)
  mkdir -p "$folder"
  for package in "${packages[@]}"; do cp "/usr/share/doc/$package/copyright" "$folder/$package.copyright"; done
  cp -R /usr/share/common-licenses "$folder"
  dpkg-query --show --showformat='${Package} is from the Debian source package ${source:Package} ${source:Version}\n' \
    "${packages[@]}" >"$folder/SOURCES"
}

umask 022
work=$(mktemp -d -t escrow-tarball.XXXXXX)
trap 'rm -rf -- "$work"' EXIT
version=$("$build_dir/bin/escrow-broker" --version)
name=escrow-${version##* }-linux-$(uname -m)
prefix=$work/$name

for component in broker tools; do
  cmake --install "$build_dir" --prefix "$prefix" --component "$component" --strip >/dev/null
done
mkdir -p "$prefix/libexec"
mv "$prefix/bin" "$prefix/libexec/escrow"
for program in "$prefix"/libexec/escrow/*; do
  install -D --strip "$build_dir/package/portable-start" "$prefix/bin/${program##*/}"
done

add_login_plugins
needed=$(libraries_of "$prefix"/libexec/escrow/* "$prefix"/lib/escrow/mariadb/*)
mapfile -t libraries <<<"$needed"
add_libraries "${libraries[@]}"
add_authorities
add_licenses "${libraries[@]}"

mkdir -p -- "$output"
tar --create --gzip --file "$output/$name.tar.gz" --directory "$work" --sort=name --owner=0 --group=0 "$name"
