#!/usr/bin/env bash
# The CPU time of a clean release build of a new, empty project that depends on each library.
set -euo pipefail
warptile=$(cd "$(dirname "$0")/../../crates/warptile" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

measure() {
  cargo new --quiet --vcs none "$work/with-$1"
  cd "$work/with-$1"
  cargo add --quiet "${@:2}"
  cargo fetch --quiet
  TIMEFORMAT="$1: %U s user + %S s system"
  time cargo build --quiet --release --target-dir target
}

measure warptile --path "$warptile"
measure cutile cutile@=0.5.0
