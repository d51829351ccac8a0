#!/usr/bin/env bash
# Installs the locked dependencies, and builds the Node library with its examples, tests and conformance adapter.
set -euo pipefail
# shellcheck source=tools/lib/common.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/../../../tools/lib/common.sh"

require_node
cd "$ROOT/clients/node"

if ! cmp -s package-lock.json node_modules/.installed; then
  $may_install || die "the npm packages of $PWD are missing; run this without --no-install."
  npm ci --ignore-scripts >/dev/null || die "could not install the npm packages; the reason is above."
  cp package-lock.json node_modules/.installed
fi

inputs=$(find "$ROOT/protos/escrow" bench conformance examples scripts src test ./*.json \
  -type f ! -name generated.ts -exec sha256sum {} + | sort | sha256sum)
[[ -f build/.inputs && $(<build/.inputs) == "$inputs" ]] && exit 0
rm -rf build
npm run --silent prepare
say "$inputs" >build/.inputs
