#!/usr/bin/env bash
# Makes the access keys and certificates that the Compose files mount, in secrets/ beside this script.
#
# Usage: deploy/make-secrets.sh [NAME...]
#   NAME    A further host name or IP address by which clients reach the broker
#
# Run again, it renews the certificates, for the names given then. It keeps the keys, the cluster's
# secret and the authorities, so clients need no change.
set -euo pipefail

readonly DAYS=3650

bad_usage() {
  printf '%s: %s. See %s --help.\n' "${0##*/}" "$*" "$0" >&2
  exit 2
}

# OpenSSL reports its progress as errors.
ssl() {
  local said
  said=$(openssl "$@" 2>&1) && return
  printf '%s\n%s: openssl %s failed.\n' "$said" "${0##*/}" "$1" >&2
  exit 1
}

new_key() { ssl ecparam -name prime256v1 -genkey -noout -out "$1"; }

# new_secret FILE
new_secret() { [[ -s $1 ]] || ssl rand -hex -out "$1" 24; }

# sign FILE KEY COMMON_NAME EXTENSIONS SIGNER_OPTION...
sign() {
  printf '[req]\nprompt = no\ndistinguished_name = name\n[name]\nCN = %s\n' "$3" >"$work/request.cnf"
  printf 'subjectKeyIdentifier = hash\n%s\n' "$4" >"$work/extensions.cnf"
  ssl req -new -key "$2" -config "$work/request.cnf" -out "$work/request.pem"
  ssl x509 -req -in "$work/request.pem" -extfile "$work/extensions.cnf" -sha256 \
    -set_serial "0x$(openssl rand -hex 16)" "${@:5}" -out "$1"
}

new_authority() {
  [[ ! -s authorities/$1.crt ]] || return 0
  new_key "authorities/$1.key"
  sign "authorities/$1.crt" "authorities/$1.key" "Escrow authority for $1" \
    $'basicConstraints = critical, CA:TRUE\nkeyUsage = critical, keyCertSign' \
    -signkey "authorities/$1.key" -days $((2 * DAYS))
}

# issue FILE AUTHORITY NAMES: writes FILE.crt and FILE.key.
issue() {
  new_key "$work/key"
  sign "$work/crt" "$work/key" "Escrow $1" \
    $'authorityKeyIdentifier = keyid\nextendedKeyUsage = serverAuth, clientAuth\n'"subjectAltName = $3" \
    -CA "authorities/$2.crt" -CAkey "authorities/$2.key" -days "$DAYS"
  mv "$work/key" "$1.key"
  mv "$work/crt" "$1.crt"
}

new_access_file() {
  [[ ! -s broker/access.toml ]] || return 0
  new_secret broker/ops.secret
  new_secret broker/prometheus.secret
  cat >broker/access.toml <<TOML
# May do everything. Give each service a key of its own: see \`escrowctl key generate --help\`.
[keys.ops]
secret = "$(<broker/ops.secret)"
administer = { topics = ["*"], groups = ["*"] }
producer_group = "ops"
produce = ["*"]
consume = { topics = ["*"], groups = ["*"] }

[keys.prometheus]
secret = "$(<broker/prometheus.secret)"
monitor = { topics = ["*"], groups = ["*"] }
TOML
}

names=DNS:localhost,IP:127.0.0.1,IP:::1,DNS:broker,DNS:broker-1,DNS:broker-2,DNS:broker-3
for name; do
  if [[ $name == -h || $name == --help ]]; then
    sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"
    exit 0
  elif [[ $name =~ ^[0-9]+(\.[0-9]+){3}$ || $name =~ ^[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*$ ]]; then
    names+=,IP:$name
  elif [[ $name =~ ^(\*\.)?[A-Za-z0-9][A-Za-z0-9._-]*$ ]]; then
    names+=,DNS:$name
  else
    bad_usage "$(printf '%q' "$name") is neither a host name nor an IP address"
  fi
done
command -v openssl >/dev/null || bad_usage "this needs the program openssl"

# Only you can enter secrets/. What lies inside is open to all, because the containers that mount
# its folders run as another user.
secrets=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd -P)/secrets
umask 077
mkdir -p "$secrets"
chmod 700 "$secrets"
cd "$secrets"
mkdir -p authorities broker etcd
work=$(mktemp -d "$secrets/work.XXXXXX")
trap 'rm -rf -- "$work"' EXIT

new_access_file
new_secret broker/cluster.secret
new_authority brokers
new_authority etcd
issue broker/tls brokers "$names"
issue broker/etcd-client etcd DNS:broker
issue etcd/member etcd DNS:localhost,IP:127.0.0.1,DNS:etcd-1,DNS:etcd-2,DNS:etcd-3
cp authorities/brokers.crt broker/ca.crt
cp authorities/etcd.crt broker/etcd-ca.crt
cp authorities/etcd.crt etcd/ca.crt
chmod -R a+rX broker etcd

printf 'The secrets are in %s. To use escrowctl from this machine:\n\n' "$secrets"
printf '   export ESCROW_ACCESS_KEY=ops ESCROW_SECRET_FILE=%q ESCROW_TLS_CA=%q\n' \
  "$secrets/broker/ops.secret" "$secrets/broker/ca.crt"
