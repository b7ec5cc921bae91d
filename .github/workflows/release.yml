name: Release

# A tag publishes. A run by hand only builds.
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    name: Wheels for ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 300
    # A platform on which the module has never run does not hold back the others.
    continue-on-error: ${{ !startsWith(matrix.target, 'manylinux') }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { target: manylinux_x86_64, runner: ubuntu-24.04 }
          - { target: manylinux_aarch64, runner: ubuntu-24.04-arm }
          - { target: macosx_x86_64, runner: macos-15-intel }
          - { target: macosx_arm64, runner: macos-15 }
          - { target: win_amd64, runner: windows-2025 }
    steps:
      - uses: actions/checkout@v4
      - if: runner.os != 'Windows'
        uses: mamba-org/setup-micromamba@v2
      - if: runner.os != 'Windows'
        name: Fetch LLVM and the headers
        run: tools/wheels/release_dependencies fetch
      - if: runner.os == 'Windows'
        id: msys2
        uses: msys2/setup-msys2@v2
        with:
          msystem: ucrt64
          pacboy: >-
            gcc:p ninja:p llvm:p zstd:p zlib:p fmt:p xxhash:p nlohmann-json:p
            glslang:p spirv-tools:p vulkan-headers:p egl-headers:p
      - if: runner.os == 'Windows'
        name: Compile with MinGW
        shell: bash
        env:
          MINGW: ${{ steps.msys2.outputs.msys2-location }}/ucrt64
        run: |
          echo "$MINGW/bin" >> "$GITHUB_PATH"
          echo "CMAKE_PREFIX_PATH=$MINGW" >> "$GITHUB_ENV"
      - uses: pypa/cibuildwheel@v4.4.0
        env:
          CIBW_BUILD: cp3??-${{ matrix.target }}
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.target }}
          path: wheelhouse/*.whl

  source:
    name: Source archive
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: pipx run build --sdist
      - if: github.ref_type == 'tag'
        name: Check that the tag names this version
        run: test -f "dist/liangyi-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: dist-source
          path: dist/*.tar.gz

  publish:
    if: github.event_name == 'push'
    needs: [wheels, source]
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
