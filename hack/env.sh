# shellcheck shell=bash
# Sourced by the other scripts. `use_env NAME EXTRAS` makes or updates .venv-NAME, and activates it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Runs a command whose output is shown only if it fails. Meanwhile its last line shows progress.
with_progress() {
  local log ticker status=0 began=$SECONDS shell=$$
  log=$(mktemp)
  (
    if [ -t 2 ]; then pause=1 form='\r\033[K  %3d s  %.60s'; else pause=5 form='  %3d s  %.60s\n'; fi
    while sleep "$pause" 2>/dev/null && kill -0 "$shell" 2>/dev/null; do
      # shellcheck disable=SC2059
      printf "$form" $((SECONDS - began)) "$(tail -n 1 "$log")" >&2
    done
  ) >/dev/null &
  ticker=$!
  "$@" >"$log" 2>&1 || status=$?
  kill "$ticker"
  wait "$ticker" 2>/dev/null || true
  if [ -t 2 ]; then printf '\r\033[K' >&2; fi
  if [ "$status" != 0 ]; then cat "$log" >&2; fi
  rm "$log"
  return "$status"
}

use_env() {
  local venv="$root/.venv-$1" python="${PYTHON:-python3}" wanted
  if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
    echo "netctl needs Python 3.11 or later; name one in PYTHON" >&2
    exit 2
  fi
  wanted=$({ echo "$root $2"; "$python" -VV; cat "$root/pyproject.toml" "$root/hack/constraints.txt"; } | cksum)
  if [ "$(cat "$venv/.made-from" 2>/dev/null)" != "$wanted" ]; then
    echo "Setting up $venv..." >&2
    with_progress "$python" -m venv --clear "$venv"
    with_progress "$venv/bin/python" -m pip install --disable-pip-version-check \
      --constraint "$root/hack/constraints.txt" --editable "${root}[$2]"
    echo "$wanted" >"$venv/.made-from"
  fi
  export PATH="$venv/bin:$PATH"
}
