#!/usr/bin/env bash
# One lane of the tests that need a GPU. It fails on a machine that has none.
#
#   ci/gpu.sh 13.4 [FILTER]          installs that tileiras, and runs every case with it
#   ci/gpu.sh driver-only [FILTER]   for a host with no tileiras: the native back end
set -euo pipefail
cd "$(dirname "$0")/.."

lane=${1:?name a lane: a version of tileiras, or driver-only}
shift
cargo xtask gpu-test --assembler "${lane/#driver-only/none}" "$@"
