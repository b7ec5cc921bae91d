name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
    inputs:
      long:
        description: Also run the soaks and the sanitizers
        type: boolean

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    env:
      CCACHE_DIR: ${{ github.workspace }}/build/ccache
      CCACHE_MAXSIZE: 1G
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: build/ccache
          key: ccache-${{ github.sha }}
          restore-keys: ccache-
      - if: inputs.long
        uses: mamba-org/setup-micromamba@v2
      - run: ./dev test --all ${{ inputs.long && '--long' || '' }}
      - run: ./dev lint
