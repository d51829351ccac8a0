#!/usr/bin/env bash
# Runs a command as root of namespaces of its own. Its network has no way out, and its mounts and
# processes end with it.
set -euo pipefail

umask 022
as_root=()
((EUID == 0)) || as_root=(--map-auto --map-root-user)
export IS_ISOLATED=1 PATH=$PATH:/usr/sbin:/sbin
unset "${!ESCROW_@}" "${!ETCD@}"
# shellcheck disable=SC2016  # The inner shell expands it.
exec unshare "${as_root[@]}" --net --mount --pid --mount-proc --fork --kill-child \
  bash -c 'mount -t tmpfs tmpfs /run && ip link set lo up && "$@"; exit' - "$@"
