#!/usr/bin/env bash
# Usage: with-databases test.sh [FLAG...]
# Runs the tests that build.sh has built. A flag is such as -test.run=Pull.
set -euo pipefail
# shellcheck source=clients/go/scripts/env.sh
source "$(dirname -- "$0")/env.sh"

build/session.test "$@"
cd tests
exec ../build/tests.test -test.timeout=14m "$@"
