#!/usr/bin/env bash
# Runs Checkstyle on the Java library, its examples and its tests. The build runs javac's own lint.
set -euo pipefail
# shellcheck source=tools/lib/common.sh
source "$(dirname -- "$(readlink -f -- "$0")")/../../../tools/lib/common.sh"

require_maven
offline=()
$may_install || offline=(--offline)
cd "$ROOT/clients/java"
mvn --batch-mode --quiet --strict-checksums "${offline[@]}" --non-recursive checkstyle:check
