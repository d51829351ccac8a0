# shellcheck shell=bash
# shellcheck disable=SC2154  # common.sh, which sources this file, sets may_install.
# Installs RocketMQ's clients for Java, Go and Python, at the versions that their tests lock.

CLIENT_SOURCES=$ROOT/tests/broker/rocketmq/clients
# For every preset. It gets jars/NAME/, venv/, and bin/go.
CLIENTS_DIR=$ROOT/build/rocketmq-clients

install_jars() {
  rm -rf -- "$CLIENTS_DIR/jars"
  mvn --batch-mode --quiet --strict-checksums --file "$CLIENT_SOURCES/pom.xml" \
    -Djars="$CLIENTS_DIR/jars" dependency:copy-dependencies
}

install_python_packages() {
  python3 -m venv --clear "$CLIENTS_DIR/venv" &&
    "$CLIENTS_DIR/venv/bin/pip" install --quiet --disable-pip-version-check --no-compile --no-deps \
      --requirement "$CLIENT_SOURCES/python/requirements.txt"
}

install_go_modules() {
  ln -sf -- "$(command -v go)" "$CLIENTS_DIR/bin/go" && go -C "$CLIENT_SOURCES/go" list -deps ./... >/dev/null
}

require_rocketmq_clients() {
  local locked job jobs=() status=0
  locked=$(cd "$CLIENT_SOURCES" && sha256sum pom.xml ./*/pom*.xml go/go.{mod,sum} python/requirements.txt)
  [[ $locked != "$(cat "$CLIENTS_DIR/installed" 2>/dev/null)" ]] || return 0
  if ! $may_install; then
    say "The tests' RocketMQ clients are missing. Run this once without --no-install, which fetches"
    say "them with Maven, Go and pip into $CLIENTS_DIR."
    exit 1
  fi
  require_go
  require_maven
  require_python

  say "Installing the tests' RocketMQ clients into $CLIENTS_DIR."
  rm -f -- "$CLIENTS_DIR/installed"
  mkdir -p -- "$CLIENTS_DIR/bin"
  for job in install_jars install_python_packages install_go_modules; do
    "$job" &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job" || status=$?; done
  ((status == 0)) || die "could not install the RocketMQ clients; the reason is above."
  say "$locked" >"$CLIENTS_DIR/installed"
}
