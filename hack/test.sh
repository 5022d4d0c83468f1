#!/usr/bin/env bash
# Runs the tests, or those that the arguments choose, in an environment of its own.
set -euo pipefail
source "$(dirname "$0")/env.sh"
use_env test contrib
cd "$root"
exec pytest "$@"
