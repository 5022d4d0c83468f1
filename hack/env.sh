# shellcheck shell=bash
# Sourced by the other scripts. `use_env NAME EXTRAS` makes or updates .venv-NAME, and activates it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

use_env() {
  local venv="$root/.venv-$1" python="${PYTHON:-python3}" wanted
  if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "netctl needs Python 3.11 or later; name one in PYTHON" >&2
    exit 2
  fi
  wanted=$({ echo "$root $2"; "$python" -VV; cat "$root/pyproject.toml" "$root/hack/constraints.txt"; } | cksum)
  if [ "$(cat "$venv/.made-from" 2>/dev/null)" != "$wanted" ]; then
    echo "Setting up $venv..." >&2
    "$python" -m venv --clear "$venv"
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
      --constraint "$root/hack/constraints.txt" --editable "${root}[$2]" >&2
    echo "$wanted" >"$venv/.made-from"
  fi
  export PATH="$venv/bin:$PATH"
}
