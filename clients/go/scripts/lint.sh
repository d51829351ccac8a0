#!/usr/bin/env bash
# Runs golangci-lint on the Go library, and checks that its generated code is current.
set -euo pipefail
# shellcheck source=clients/go/scripts/env.sh
source "$(dirname -- "$0")/env.sh"

linter=$ROOT/build/${CONDA_GOLANGCI_LINT/=/-}
if [[ ! -x $linter/bin/golangci-lint ]]; then
  { $may_install && hash micromamba 2>/dev/null; } ||
    die "this needs conda-forge's $CONDA_GOLANGCI_LINT in $linter, or micromamba to install it with."
  micromamba create --quiet --yes --no-deps --prefix "$linter" --channel conda-forge "$CONDA_GOLANGCI_LINT"
fi
"$linter/bin/golangci-lint" run

generated=$(mktemp -d)
trap 'rm -rf -- "$generated"' EXIT
scripts/generate.sh "$generated"
diff -r internal/pb "$generated" || die "internal/pb is out of date; run clients/go/scripts/generate.sh."
