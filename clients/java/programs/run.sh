#!/usr/bin/env bash
# Usage: run.sh [JVM_OPTION...] CLASS [ARGUMENT...]
# Runs one of this module's programs, once clients/java/scripts/build.sh has built them.
set -euo pipefail

target=$(dirname -- "${BASH_SOURCE[0]}")/target
if [[ ! -f $target/classpath ]]; then
  echo "The Java programs are not built. Run clients/java/scripts/build.sh first." >&2
  exit 1
fi
exec java -cp "$target/classes:$(<"$target/classpath")" "$@"
