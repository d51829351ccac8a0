#!/usr/bin/env bash
# Usage: generate.sh [FOLDER]
# Generates internal/pb, or the same in FOLDER, from the protos that producers and consumers need.
set -euo pipefail
# shellcheck source=clients/go/scripts/env.sh
source "$(dirname -- "$0")/env.sh"

out=${1:-internal/pb}
scratch=$(mktemp -d)
trap 'rm -rf -- "$scratch"' EXIT
go build -o build/ google.golang.org/protobuf/cmd/protoc-gen-go

# Protobuf's registry is global, and panics at a name that it has already. Under a name of their own,
# which the wire never shows, these leave a program free to generate escrow.v1 for itself.
mkdir "$scratch/escrowgo"
files=() options=()
for name in types producer consumer attach; do
  sed -e 's|^ *//.*||' -e 's|escrow[./]v1|escrowgo|' "$ROOT/protos/escrow/v1/$name.proto" >"$scratch/escrowgo/$name.proto"
  files+=("escrowgo/$name.proto")
  options+=("--go_opt=Mescrowgo/$name.proto=escrow.example/escrow/internal/pb")
done
protoc --plugin=build/protoc-gen-go --proto_path="$scratch" --go_out="$out" \
  --go_opt=module=escrow.example/escrow/internal/pb "${options[@]}" "${files[@]}"
# The output is the same for any version of protoc.
sed -i '\|^// \tprotoc  |d' "$out"/*.pb.go
