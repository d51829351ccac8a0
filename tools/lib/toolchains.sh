# shellcheck shell=bash
# shellcheck disable=SC2154  # common.sh, which sources this file, sets may_install.
# Each function leaves one language's tools on the PATH. It prefers those that the machine has.

require_maven() {
  hash javac mvn 2>/dev/null || require_packages "${MAVEN_PACKAGES[@]}"
  # A short run spends more on optimizing than it gets back.
  export MAVEN_OPTS=${MAVEN_OPTS:--XX:TieredStopAtLevel=1 -XX:+UseSerialGC}
}

require_node() { hash node npm 2>/dev/null || require_packages "${NODE_PACKAGES[@]}"; }

require_python() { python3 -c 'import ensurepip' 2>/dev/null || require_packages "${PYTHON_PACKAGES[@]}"; }

has_go() {
  hash go 2>/dev/null &&
    printf '%s\n' "go$OLDEST_GO" "$(GOTOOLCHAIN=local go env GOVERSION)" | sort --version-sort --check=quiet
}

# Debian 12's Go is too old.
require_go() {
  has_go && return
  PATH=$ROOT/build/go/bin:$PATH
  has_go && return
  { $may_install && hash micromamba 2>/dev/null; } ||
    die "this needs Go $OLDEST_GO or later on the PATH, or micromamba to install it with."
  say "Installing Go into $ROOT/build/go."
  micromamba create --quiet --yes --prefix "$ROOT/build/go" --channel conda-forge "$CONDA_GO" ||
    die "could not install Go; the reason is above."
  hash -r
}

# require_conda_packages NAME PACKAGE...: has them in build/NAME, and its programs on the PATH.
require_conda_packages() {
  local prefix=$ROOT/build/$1
  shift
  PATH=$prefix/bin:$PATH
  [[ $(cat "$prefix/installed" 2>/dev/null) != "$*" ]] || return 0
  { $may_install && hash micromamba 2>/dev/null; } ||
    die "this needs micromamba on the PATH, and a run without --no-install, to take these from conda-forge: $*"
  say "Installing these packages from conda-forge into $prefix:"
  say "  $*"
  rm -rf -- "$prefix"
  micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" ||
    die "could not install the packages; the reason is above."
  say "$*" >"$prefix/installed"
  hash -r
}

# For the tests of deploy/. Debian 12 has no Helm, and its Compose is too old.
require_deploy_tools() {
  if hash micromamba 2>/dev/null; then
    require_conda_packages deploy-tools "${CONDA_DEPLOY_TOOLS[@]}"
  elif ! PATH=$ROOT/build/deploy-tools/bin:$PATH hash helm docker-compose 2>/dev/null; then
    say "The tests Deploy.helm and Deploy.compose need helm and docker-compose on the PATH, or micromamba"
    say "to install them with. Going on, since no other test does."
  fi
}

# A compiler and the libraries, for the preset conda.
require_conda_toolchain() {
  if hash apt-get 2>/dev/null; then
    require_packages libcsv-dev
  elif [[ ! -e /usr/include/csv.h && ! -e /usr/local/include/csv.h ]]; then
    die "this needs libcsv, which conda-forge lacks. Install your system's libcsv or libcsv-devel."
  fi
  require_conda_packages conda-forge "${CONDA_BUILD_PACKAGES[@]}"
}
