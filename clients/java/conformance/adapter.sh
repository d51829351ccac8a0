#!/usr/bin/env bash
# The adapter for clients/conformance, which ../scripts/build.sh builds.
exec java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Dmariadb.logging.disable=true \
  -cp "$(dirname -- "$(readlink -f -- "$0")")/target/escrow-conformance-adapter.jar" escrow.conformance.Adapter
