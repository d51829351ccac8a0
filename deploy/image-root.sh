#!/usr/bin/env bash
# Makes the image's root file system from the tarball. The Containerfile runs it, and so do the tests.
#
# Usage: deploy/image-root.sh TARBALL DIR
set -euo pipefail
tarball=$1 root=$2

umask 022
mkdir -p "$root"/{etc/escrow,usr/local,var/lib}
tar --extract --file "$tarball" --directory "$root/usr/local" --strip-components=1 --no-same-owner \
  --exclude=escrow-bench --exclude=lib/systemd --exclude=lib/sysusers.d
# Of the manual, the licenses stay.
find "$root/usr/local/share" -mindepth 1 -maxdepth 1 ! -name escrow ! -name doc -exec rm -r {} +
find "$root/usr/local/share/doc/escrow" -mindepth 1 -maxdepth 1 ! -name LICENSE ! -name libraries -exec rm -r {} +

echo 'escrow:x:65532:65532:Escrow:/var/lib/escrow:/nonexistent' >"$root/etc/passwd"
echo 'escrow:x:65532:' >"$root/etc/group"
printf '%s\n' 'passwd: files' 'group: files' 'hosts: files dns' >"$root/etc/nsswitch.conf"
