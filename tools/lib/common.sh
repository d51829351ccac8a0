# shellcheck shell=bash
# What the scripts in tools/ share.

ROOT=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/../.." && pwd -P)
# shellcheck source=tools/lib/packages.sh
source "$ROOT/tools/lib/packages.sh"
# shellcheck source=tools/lib/rocketmq-clients.sh
source "$ROOT/tools/lib/rocketmq-clients.sh"
# shellcheck source=tools/lib/toolchains.sh
source "$ROOT/tools/lib/toolchains.sh"

# --no-install sets this to false. The scripts that a script starts inherit it.
export may_install=${may_install:-true}
# Passed to install-packages.sh.
install_options=()

say() { printf '%s\n' "$*"; }

die() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
  exit 1
}

bad_usage() {
  printf '%s: %s. See %s --help.\n' "${0##*/}" "$*" "$0" >&2
  exit 2
}

# Prints the comment at the top of the running script, and exits.
show_help() {
  sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"
  exit 0
}

# The tests set OS_RELEASE.
is_debian_12() {
  local release=${OS_RELEASE:-/etc/os-release}
  grep -qsx 'ID=debian' "$release" && grep -qsx 'VERSION_ID="12"' "$release"
}

is_installed() {
  [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]]
}

# require_packages PACKAGE...: installs those that are missing, and says so first.
require_packages() {
  if ! command -v apt-get >/dev/null; then
    say "This system has no apt. Going on as if it had the equivalents of these Debian packages:"
    say "  $*"
    return
  fi

  local package missing=() as_root=()
  for package; do
    is_installed "$package" || missing+=("$package")
  done
  if ((${#missing[@]} == 0)); then
    $may_install || say "The packages needed are all installed: $*"
    return 0
  fi

  ((EUID == 0)) || as_root=(sudo)
  if ! $may_install || { ((EUID != 0)) && ! command -v sudo >/dev/null; }; then
    say "These packages are missing. Install them as root, and then run this again:"
    say "  apt-get update && apt-get install --no-install-recommends ${missing[*]}"
    exit 1
  fi
  say "Installing these packages with ${as_root[*]:+sudo }apt-get (--no-install only names them):"
  say "  ${missing[*]}"
  "${as_root[@]}" bash "$ROOT/tools/lib/install-packages.sh" "${install_options[@]}" "${missing[@]}" ||
    die "could not install the packages; the reason is above."
}

# One job for each core, as far as each can have the 1.5 GiB that a compiler may take.
job_count() {
  if [[ ${CMAKE_BUILD_PARALLEL_LEVEL:-} =~ ^[1-9][0-9]*$ ]]; then
    say "$CMAKE_BUILD_PARALLEL_LEVEL"
    return
  fi
  local cores kib container_limit
  cores=$(nproc)
  kib=$(sed -n 's/^MemAvailable: *\([0-9]*\).*/\1/p' /proc/meminfo 2>/dev/null || true)
  container_limit=$(cat /sys/fs/cgroup/memory.max 2>/dev/null || true)
  if [[ $container_limit =~ ^[0-9]+$ ]] && ((container_limit / 1024 < ${kib:-0})); then
    kib=$((container_limit / 1024))
  fi
  local fitting=$((${kib:-0} / (1536 * 1024)))
  say $((fitting < 1 ? 1 : fitting < cores ? fitting : cores))
}

build() { "$ROOT/tools/build.sh" "$@"; }

# client_scripts NAME: prints clients/LANGUAGE/scripts/NAME.sh for each library that has one.
client_scripts() { (cd "$ROOT" && compgen -G "clients/*/scripts/$1.sh" | sort) || true; }

# Installs what the tests and linters need from npm, as pinned in package-lock.json.
require_node_modules() {
  require_node
  cmp -s "$ROOT/package-lock.json" "$ROOT/node_modules/.installed" && return
  if ! $may_install; then
    say "The tests' npm packages are missing. Install them, and then run this again:"
    say "  cd $ROOT && npm ci && cp package-lock.json node_modules/.installed"
    exit 1
  fi
  say "Installing the tests' npm packages into $ROOT/node_modules."
  (cd "$ROOT" && npm ci >/dev/null && cp package-lock.json node_modules/.installed) ||
    die "could not install the npm packages; the reason is above."
}
