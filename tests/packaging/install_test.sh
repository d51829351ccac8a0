#!/usr/bin/env bash
# Installs to a prefix, moves it, and uses it from projects outside the checkout.
# shellcheck source=tests/packaging/lib.sh
source "$(dirname -- "$0")/lib.sh"

# expect_refusal BUILD_DIR CMAKE_OPTION PIECE
expect_refusal() {
  local output
  if output=$(configure service "$1" "-DCMAKE_PREFIX_PATH=$prefix" "$2" 2>&1); then
    fail "find_package accepted $2"
  fi
  expect_text "$output" "$3"
}

prefix="$work/my prefix"
cmake --install "$build" --prefix "$work/first" >/dev/null
mv "$work/first" "$prefix"

expect_none "path of the checkout" "$(grep -rF -e "$root" -e "$build" --include='*.cmake' "$prefix")"
expect_own_symbols_only "$prefix"
expect_files "$prefix"/share/{escrow/{escrow.toml,alerts.yml,dashboard.json},doc/escrow/docs/install.md} \
  "$prefix"/share/java/{escrow-xa.jar,escrow.rar,escrow/escrow-{client,jms}.jar} \
  "$prefix"/share/maven-repo/escrow/escrow-client/*/escrow-client-*.pom \
  "$prefix"/share/{zsh/site-functions/_escrowctl,fish/vendor_completions.d/escrowctl.fish}
expect_text "$(bash -c 'source "$0" && complete -p' "$prefix/share/bash-completion/completions/escrowctl")" escrowctl
protoc -I "$prefix/share/escrow/protos" --descriptor_set_out=/dev/null escrow/v1/broker.proto
for program in "$prefix"/bin/*; do expect_text "$("$program" --version)" "$version"; done

start_broker "$prefix/bin/escrow-broker"
configure service found "-DCMAKE_PREFIX_PATH=$prefix" "-DWANTED_VERSION=${version%.*}" \
  "-DCOMPONENTS=postgres;mysql;sqlite;databases;testing;xa"
compile found
expect_service_works found
expect_text "$(found/components)" "database: OK" "test kit: 1"
expect_text "$("$prefix/bin/escrowctl" --broker "$address" receive found --group audit)" teapot
expect_manager_works "$prefix"

expect_refusal newer -DWANTED_VERSION=99 "version: $version"
expect_refusal found -DCOMPONENTS=oracle "no component 'oracle'"
mkdir no-modules
PKG_CONFIG_LIBDIR=$work/no-modules expect_refusal bare -DCOMPONENTS= "apt-get install libgrpc++-dev"
rm "$prefix"/lib*/cmake/Escrow/escrow_mysql.cmake
expect_refusal found -DCOMPONENTS=mysql "built without Escrow::mysql"
configure service found "-DCMAKE_PREFIX_PATH=$prefix" "-DCOMPONENTS=OPTIONAL_COMPONENTS;mysql"
