#!/usr/bin/env bash
# Holds the product's includes to the layout in docs/architecture.md.
set -euo pipefail
cd -- "$(dirname -- "$(readlink -f -- "$0")")/../.."

readonly INCLUDE='^\s*#\s*include\s*["<]'
readonly FOLDERS='broker|common|storage|sdk-common|producer-sdk|consumer-sdk|test-kit|tools|tests'
readonly GRPC=$INCLUDE'(grpc|.*\.grpc\.pb\.h)'
readonly PROTOBUF=$INCLUDE'(google/protobuf/|.*\.pb\.h)'
readonly THREADS=$INCLUDE'(thread|future|pthread\.h)>'
readonly LOCKS=$INCLUDE'(atomic>|condition_variable>|(shared_)?mutex>|absl/synchronization/)'
readonly FILES=$INCLUDE'(filesystem>|fstream>|cstdio>|fcntl\.h|unistd\.h|sys/)'
readonly CLOCKS=$INCLUDE'(ctime>|time\.h|absl/time/clock\.h)|::now\(|absl::Now\('

failed=false

# forbid WHAT PATTERN PATH...
forbid() {
  local found status=0
  found=$(grep -rnP --include='*.h' --include='*.c' --include='*.cc' -e "$2" "${@:3}") || status=$?
  # Anything but "no match" fails, so that a folder which has moved is not passed over.
  ((status != 1)) || return 0
  printf '%s may not use %s:\n%s\n\n' "${*:3}" "$1" "$found"
  failed=true
}

# The public headers of an SDK, as they are included.
headers_of() { find "$1/include" -name '*.h' -printf '%P\n' | paste -sd '|'; }

# layer FOLDER BELOW...: of the project's code, it may include only its own and what begins so.
layer() {
  local allowed=$1/ path
  for path in "${@:2}"; do allowed+="|$path"; done
  for path; do [[ ! -d $path/include ]] || allowed+="|$(headers_of "$path")"; done
  forbid "what is not below it" "$INCLUDE(?!$allowed)(($FOLDERS)/|escrow/\\w+\\.h)" "$1"
}

layer common
layer storage common
layer broker/core common
layer broker/runtime broker/core storage common
layer broker/cluster broker/runtime broker/core storage common
layer broker/api broker/runtime broker/core common
layer broker/host broker storage common
layer broker/repair broker/core storage common
layer sdk-common common
layer producer-sdk sdk-common common
layer consumer-sdk producer-sdk sdk-common common
layer test-kit consumer-sdk producer-sdk sdk-common broker/runtime broker/core storage common
layer tools/launcher common
layer tools/bench tools/launcher consumer-sdk producer-sdk sdk-common common
layer tools/escrowctl consumer-sdk producer-sdk sdk-common broker/repair broker/core storage common

forbid "gRPC" "$GRPC" common storage broker/{core,runtime,cluster}
forbid "generated types" "$PROTOBUF" common storage
forbid "threads" "$THREADS|$LOCKS" broker/{core,runtime,cluster}
forbid "clocks" "$CLOCKS" broker/{core,runtime,cluster}
forbid "files" "$FILES" broker/{core,runtime,cluster}
forbid "RocketMQ's protos" "${INCLUDE}apache/" sdk-common producer-sdk consumer-sdk
forbid "gRPC or generated types" "$GRPC|$PROTOBUF" ./*/include
forbid "headers that are not installed" "$INCLUDE($FOLDERS)/" ./*/include

! $failed
