#!/usr/bin/env bash
# Installs the Python library, and the locked packages of its tests and linters, into .venv.
set -euo pipefail
# shellcheck source=tools/lib/common.sh
source "$(dirname -- "$0")/../../../tools/lib/common.sh"
cd "$ROOT/clients/python"

pip_install() {
  .venv/bin/pip install --quiet --disable-pip-version-check --no-compile --no-deps "$@"
}

locked=$(pwd -P && sha256sum requirements.txt)
if [[ $locked != "$(cat .venv/locked 2>/dev/null)" ]]; then
  $may_install || die "the Python library's packages are missing; run this without --no-install."
  require_python
  say "Installing the Python library's packages into $PWD/.venv."
  python3 -m venv --clear .venv
  pip_install --requirement requirements.txt
  say "$locked" >.venv/locked
fi

built=$(sha256sum pyproject.toml hatch_build.py "$ROOT"/protos/escrow/v1/*.proto)
if [[ $built != "$(cat .venv/built 2>/dev/null)" || ! -d src/escrow/v1 ]]; then
  pip_install --no-index --no-build-isolation --editable .
  # The tests start many processes, so this compiles what those import, and nothing else.
  env -u PYTHONDONTWRITEBYTECODE .venv/bin/python -c 'import escrow, psycopg, pymysql'
  say "$built" >.venv/built
fi
