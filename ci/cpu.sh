#!/usr/bin/env bash
# Every check that needs no GPU. It needs Rust, a linker and Python's pip, and keeps the linters
# that it installs under target/.
set -euo pipefail
cd "$(dirname "$0")/.."

deny=0.22.3
ruff=0.17.8
mypy=2.5.0

tools=$PWD/target/ci-tools
linters=$tools/ruff-$ruff-mypy-$mypy
export PATH=$tools/bin:$PATH
export PYTHONPATH=$linters${PYTHONPATH:+:$PYTHONPATH}
export CARGO_INCREMENTAL=0

if [[ $(cargo deny --version 2>/dev/null) != "cargo-deny ${deny%.*}."* ]]; then
  # It runs for seconds, so optimising it would cost far more time than it saves.
  CARGO_PROFILE_DEV_DEBUG=false \
    cargo install cargo-deny --version "$deny" --locked --debug --root "$tools"
fi

if [[ ! -d $linters ]]; then
  rm -rf "$linters.partial"
  mkdir -p "$linters.partial"
  # Python would import a pip.py from the working folder.
  (cd "$linters.partial" && python3 -m pip install --quiet --no-user --target . "ruff==$ruff" "mypy==$mypy")
  mv "$linters.partial" "$linters"
fi

cargo xtask lint
cargo xtask test
cargo xtask packages
cargo xtask python
cargo xtask generate
