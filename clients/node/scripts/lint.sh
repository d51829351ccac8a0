#!/usr/bin/env bash
# Runs tsc, Prettier and ESLint on the Node library, its examples and its tests.
set -euo pipefail
cd "$(dirname -- "${BASH_SOURCE[0]}")/.."

# The build is tsc's strict check, and is done again only if something has changed.
scripts/build.sh
node_modules/.bin/prettier --log-level warn --check '**/*.{ts,mjs}' '!build'
node_modules/.bin/eslint --max-warnings 0
