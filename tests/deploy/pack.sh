#!/usr/bin/env bash
# Makes what the tests in this folder share: the tarball, unpacked into DIR/tarball, and the files
# that the Containerfile's first stage leaves, in DIR/stage.
#
# Usage: pack.sh BUILD_DIR DIR
set -euo pipefail
root=$(realpath -- "$(dirname -- "$0")/../..")
packed=$2

umask 022
rm -rf -- "$packed"
mkdir -p "$packed"/{tarball,stage/empty}
"$root/tools/packaging/tarball.sh" "$1" "$packed"
tar --extract --file "$packed"/*.tar.gz --directory "$packed/tarball" --strip-components=1
"$root/deploy/image-root.sh" "$packed"/*.tar.gz "$packed/stage/image"
du --summarize --human-readable "$packed"/*.tar.gz "$packed/stage/image"
