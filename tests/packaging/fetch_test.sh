#!/usr/bin/env bash
# Takes the SDKs from a git URL with FetchContent, as shared libraries, and installs those.
# shellcheck source=tests/packaging/lib.sh
source "$(dirname -- "$0")/lib.sh"

# A repository of the files as they are now, committed or not.
mkdir repository
git -C "$root" ls-files -z --cached --others --exclude-standard |
  tar -C "$root" --null --ignore-failed-read -c --files-from=- | tar -C repository -x
git -C repository init --quiet --initial-branch=main
git -C repository add .
git -C repository -c user.name=test -c user.email=test@escrow.invalid -c commit.gpgsign=false \
  commit --quiet --message=Escrow

configure service fetched "-DGIT_URL=file://$work/repository" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
expect_none "search for what only the broker, tools and tests need" \
  "$(grep -Ei '^[^/#=]*(cli11|glog|grpc_cpp_plugin|gtest|isal|javac|leveldb|nlohmann|toml)' fetched/CMakeCache.txt)"
expect_none "source beyond the SDKs" \
  "$(grep -E '"file".*escrow-(src|build)/(broker|storage|test|tools|.*examples|.*rocketmq)' fetched/compile_commands.json)"
plan=$(ninja -C fetched -t commands)
expect_text "$plan" libescrow_producer.a libescrow_consumer.a
expect_none "library that the project does not link" "$(grep -E 'libescrow_(xa|sqlite)' <<<"$plan")"
expect_none "flag of Escrow's on the project's code" "$(grep -E -- '-Wshadow.*/service\.cc$' <<<"$plan")"
expect_none "installed file" "$(cmake --install fetched --prefix "$work/nothing" | grep Installing)"

configure service fetched -DESCROW_BUILD_TEST_KIT=ON
expect_text "$(ninja -C fetched -t commands escrow_testing)" libescrow_testing.a
expect_none "program" "$(grep -E 'escrow-(src|build)/(broker/(api|host)|tools)' fetched/compile_commands.json)"

# The one compilation of the SDKs, under settings that a project may well have.
configure service fetched -DBUILD_SHARED_LIBS=ON -DESCROW_INSTALL=ON \
  -DCMAKE_CXX_VISIBILITY_PRESET=hidden -DCMAKE_CXX_STANDARD=17 -DESCROW_BUILD_TEST_KIT=OFF
compile fetched
start_broker "$build/bin/escrow-broker"
expect_service_works fetched "$work/fetched/_deps/escrow-build/lib/libescrow_xa.so"

cmake --install fetched --prefix "$work/prefix" >/dev/null
rm -rf fetched
expect_own_symbols_only prefix
configure service found "-DCMAKE_PREFIX_PATH=$work/prefix"
compile found
expect_text "$(readelf --dynamic found/service)" "libescrow_producer.so.${version%.*}"
expect_service_works found "$work/prefix/lib/libescrow_xa.so"
expect_manager_works "$work/prefix"
