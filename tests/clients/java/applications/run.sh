#!/usr/bin/env bash
# Usage: with-databases run.sh boot3|boot4 CLASS...
# Runs test classes of the package escrow on one Boot version's class path. They find escrow-broker
# and escrowctl on the PATH.
set -euo pipefail

here=$(dirname -- "$(readlink -f -- "$0")")
boot=$1
shift
exec java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xms256m -Descrow.root="$here/../../../.." \
  -cp "$here/boot3/target/classes:$here/resources:$(<"$here/$boot/target/classpath")" \
  org.junit.runner.JUnitCore "${@/#/escrow.}"
