# shellcheck shell=bash
# What the scripts of the Go library share. It leaves the shell in the module's folder.

# shellcheck source=tools/lib/common.sh
source "$(dirname -- "${BASH_SOURCE[0]}")/../../../tools/lib/common.sh"
cd "$ROOT/clients/go" || exit
require_go

# One set of flags for programs, tests and linters, so that each package is compiled once: with the
# race detector, without the optimizer, and with the system's SQLite.
export GOFLAGS="-race -trimpath -buildvcs=false -tags=libsqlite3,grpcnotrace '-gcflags=all=-N -l -dwarf=false' -ldflags=-w"
export CGO_ENABLED=1 CGO_CFLAGS=-O0
