#!/usr/bin/env bash
# Runs Ruff on all the Python library's code, and mypy on all but its tests. Run build.sh first.
set -euo pipefail
cd "$(dirname -- "$0")/.."

status=0
.venv/bin/ruff check --quiet --no-cache . ../../tests/clients/python || status=1
.venv/bin/ruff format --check --quiet --no-cache . ../../tests/clients/python || status=1
.venv/bin/mypy --no-error-summary src bench conformance examples hatch_build.py || status=1
exit $status
