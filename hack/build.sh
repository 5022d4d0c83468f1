#!/usr/bin/env bash
# Builds dist/netctl, one executable for this platform. It needs binutils and a shared libpython.
set -euo pipefail
source "$(dirname "$0")/env.sh"
use_env build build
cd "$root"
PYINSTALLER_CONFIG_DIR="$root/build/cache" pyinstaller --clean --noconfirm --log-level=ERROR hack/netctl.spec
echo "Built $root/dist/netctl: $(dist/netctl --version), $(($(wc -c <dist/netctl) / 1048576)) MiB" >&2
