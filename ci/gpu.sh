#!/usr/bin/env bash
# The tests that need a GPU. It fails on a machine that has none.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo xtask gpu-test "$@"
