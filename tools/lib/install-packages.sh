#!/usr/bin/env bash
# Installs the Debian packages named, without starting their services. Runs as root.
#
# Usage: install-packages.sh [--unsafe-io] PACKAGE...
set -euo pipefail

# Debian asks this program before it starts a service. Ours objects only within this installation,
# so it is harmless even if a power cut leaves it behind. An administrator's own policy stands.
policy=/usr/sbin/policy-rc.d
if [[ ! -e $policy && ! -L $policy ]]; then
  trap 'rm -f "$policy"' EXIT
  cat >"$policy" <<'POLICY'
#!/bin/sh
[ -z "$ESCROW_START_NO_SERVICES" ] || exit 101
POLICY
  chmod 755 "$policy"
fi
export ESCROW_START_NO_SERVICES=1 DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1

# One broken source must not stop us if the others have what we need.
apt-get update -qq || echo "Going on with the package lists that could be had." >&2

options=(-o DPkg::Lock::Timeout=120)
# A machine that is thrown away afterwards need not sync each file that it unpacks.
[[ ${1:-} != --unsafe-io ]] || { options+=(-o Dpkg::Options::=--force-unsafe-io) && shift; }

log=$(mktemp)
if ! apt-get install -y --no-install-recommends --no-remove "${options[@]}" "$@" </dev/null >"$log" 2>&1; then
  tail -n 20 "$log" >&2
  echo "All of apt's output is in $log." >&2
  exit 1
fi
rm -f "$log"
