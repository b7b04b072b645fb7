#!/usr/bin/env bash
# The CPU time of a clean release build of each library, with its dependencies.
set -euo pipefail
cd "$(dirname "$0")"
cargo fetch --quiet

for package in warptile cutile; do
  target=$(mktemp -d)
  TIMEFORMAT="$package: %U s user + %S s system"
  time cargo build --quiet --release --package "$package" --target-dir "$target"
  rm -rf "$target"
done
