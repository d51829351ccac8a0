#!/usr/bin/env bash
# Builds the Go library's bank example, conformance adapter and tests, with the race detector.
set -euo pipefail
# shellcheck source=clients/go/scripts/env.sh
source "$(dirname -- "$0")/env.sh"

go mod download # All that a module which imports this one needs too, as in the README's test.
go build -o examples/bank ./examples/src/bank
go build -o build/ ./internal/cmd/conformance
go test -c -vet=off -o build/ ./tests ./internal/session
