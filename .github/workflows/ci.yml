name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

env:
  # The oldest supported Rust.
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  cpu:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile default --target x86_64-pc-windows-msvc
      - run: ci/cpu.sh
      - run: PYO3_CROSS_PYTHON_VERSION=3.10 cargo check --workspace --locked --target x86_64-pc-windows-msvc
      - run: PATH=$PWD/target/ci-tools/bin:$PATH cargo deny check advisories

  weekly:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    env:
      RUSTUP_TOOLCHAIN: stable
    steps:
      - uses: actions/checkout@v4
        with:
          # Cargo cannot fetch from a shallow clone.
          fetch-depth: 0
      - run: rustup toolchain install stable --profile minimal
      - run: cargo xtask test --full
      - run: cargo xtask packages --full

  # Each lane is off until its repository variable names a runner's label. `<variable>_IMAGE` may
  # name a container to run it in. A pull request never reaches these machines.
  gpu:
    name: GPU, tileiras ${{ matrix.lane }}
    if: github.event_name != 'pull_request' && vars.GPU_RUNNER != ''
    strategy:
      fail-fast: false
      matrix:
        lane: ["13.3", "13.4", "13.5"]
    uses: ./.github/workflows/gpu-lane.yml
    with:
      lane: ${{ matrix.lane }}
      runner: ${{ vars.GPU_RUNNER }}
      image: ${{ vars.GPU_RUNNER_IMAGE }}

  # tileiras 13.2 does not know Hopper, so this runner needs another GPU.
  gpu-13-2:
    name: GPU, tileiras 13.2
    if: github.event_name != 'pull_request' && vars.GPU_RUNNER_13_2 != ''
    uses: ./.github/workflows/gpu-lane.yml
    with:
      lane: "13.2"
      runner: ${{ vars.GPU_RUNNER_13_2 }}
      image: ${{ vars.GPU_RUNNER_13_2_IMAGE }}

  driver-only:
    name: GPU, no tileiras
    if: >-
      github.event_name != 'pull_request'
      && (vars.DRIVER_ONLY_RUNNER != '' || vars.DRIVER_ONLY_RUNNER_IMAGE != '' && vars.GPU_RUNNER != '')
    uses: ./.github/workflows/gpu-lane.yml
    with:
      lane: driver-only
      runner: ${{ vars.DRIVER_ONLY_RUNNER || vars.GPU_RUNNER }}
      image: ${{ vars.DRIVER_ONLY_RUNNER_IMAGE }}
