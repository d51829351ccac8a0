# shellcheck shell=bash
# shellcheck disable=SC2034  # The scripts that source this file use the lists.
# Every package that the scripts may install. They are Debian 12's, unless named CONDA.

BUILD_PACKAGES=(
  cmake
  g++
  libabsl-dev
  libcli11-dev
  libcpp-httplib-dev
  libcsv-dev
  libgoogle-glog-dev
  libgoogle-perftools-dev
  libgrpc++-dev
  libisal-dev
  libleveldb-dev
  liblz4-dev
  libprotobuf-dev
  libre2-dev
  libsimdjson-dev
  libsqlite3-dev
  libssl-dev
  libtomlplusplus-dev
  libutfcpp-dev
  libxxhash-dev
  libzstd-dev
  ninja-build
  nlohmann-json3-dev
  pkgconf
  prometheus-cpp-dev
  protobuf-compiler
  protobuf-compiler-grpc
  zlib1g-dev
)

# The same from conda-forge, for any other Linux. It has no libcsv.
CONDA_BUILD_PACKAGES=(
  cli11
  cmake
  cpp-httplib=0.43
  cxx-compiler=2
  glog=0.7
  gperftools
  isa-l
  leveldb
  libgrpc=1.83
  libpq
  libsqlite
  lz4-c
  mariadb-connector-c
  ninja
  nlohmann_json
  openssl
  pkg-config
  prometheus-cpp
  re2
  simdjson
  tomlplusplus
  utfcpp
  xxhash
  zlib
  zstd
)

# For making the .deb files and the tarball, which have every database adapter.
DEB_PACKAGES=(
  ca-certificates
  dpkg-dev
  file
  libmariadb-dev
  libpq-dev
)

# The peers of tools/compare.sh. It starts servers of its own.
COMPARE_PACKAGES=(
  librabbitmq-dev
  postgresql
  rabbitmq-server
)

# For its rows with RocketMQ's client and servers, which come from Maven Central.
ROCKETMQ_PACKAGES=(
  default-jdk-headless
  iproute2
  maven
)

# For tools/compare-jms.sh: what Artemis's fastest journal needs.
ARTEMIS_PACKAGES=(
  libaio1
)

TEST_PACKAGES=(
  "${COMPARE_PACKAGES[@]}"
  "${DEB_PACKAGES[@]}"
  chromium
  curl
  default-jdk-headless
  eatmydata
  fakeroot
  git
  iproute2
  nftables
  systemd
  etcd-client
  etcd-server
  junit4
  libgoogle-gson-java
  libgmock-dev
  libgtest-dev
  mariadb-server
  mold
  openssl
  pgbouncer
  prometheus
  spin
  uidmap
  librapidcheck-dev
  fish
  zsh
)

# For the presets asan and tsan, and the fuzzer. llvm-22 names the functions in a report.
SANITIZER_PACKAGES=(
  clang-22
  libclang-rt-22-dev
  llvm-22
)

# For toolchains.sh, each only where the machine has no such program yet.
MAVEN_PACKAGES=(default-jdk-headless maven)
NODE_PACKAGES=(nodejs npm)
PYTHON_PACKAGES=(python3-venv)
OLDEST_GO=1.25
# From conda-forge.
CONDA_GO=go=1.26
CONDA_GOLANGCI_LINT=golangci-lint=2.12.2
CONDA_DEPLOY_TOOLS=(docker-compose=5.5.1 kubernetes-helm=4.2.0)

LINT_PACKAGES=(
  checkstyle
  clang-format-22
  clang-tidy-22
  git
  shellcheck
)
