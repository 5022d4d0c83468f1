#!/usr/bin/env bash
# Runs `netctl dev` with these arguments, in an environment of its own.
set -euo pipefail
source "$(dirname "$0")/env.sh"
use_env dev dev
exec netctl dev "$@"
