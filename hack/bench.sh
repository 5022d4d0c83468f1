#!/usr/bin/env bash
# Runs a benchmark; `hack/bench.sh --help` lists them. Linux only, and loopback only.
set -euo pipefail
source "$(dirname "$0")/env.sh"
use_env test contrib
cd "$root"
exec python -m hack.bench "$@"
