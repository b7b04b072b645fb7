name: GPU lane

on:
  workflow_call:
    inputs:
      lane:
        description: The argument of ci/gpu.sh
        type: string
        required: true
      runner:
        description: The label of a runner that has a GPU
        type: string
        required: true
      image:
        description: A container with rustup, a linker and pip. If it is empty, the runner has them
        type: string
        default: ""

permissions:
  contents: read

jobs:
  test:
    runs-on: ${{ inputs.runner }}
    container:
      image: ${{ inputs.image }}
      options: --gpus all
    env:
      RUSTUP_TOOLCHAIN: stable
      LANE: ${{ inputs.lane }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install stable --profile minimal
      - run: ci/gpu.sh "$LANE"
