#!/usr/bin/env bash
# Builds all that needs no LLVM for Windows, with MinGW, and tests it under Wine: the C++ tests, the
# probe, and exported kernels. Needs the module built, and these packages of Debian:
#   g++-mingw-w64-x86-64-posix wine wine64 googletest
set -euo pipefail
cd "$(dirname "$0")/.."

build=$PWD/build/windows
jobs=${JOBS:-$(nproc)}
export WINEPREFIX=$build/wine WINEDEBUG=-all
export WINEDLLOVERRIDES='mscoree,mshtml,winedbg.exe,winemenubuilder.exe='

# The host's C library must stay out of sight, so only portable headers are lent.
mkdir -p "$build/root/include"
for name in fmt xxhash.h nlohmann glslang vulkan vk_video EGL GL KHR; do
  ln -sfn "/usr/include/$name" "$build/root/include/$name"
done

cross=(
  -G Ninja --log-level=WARNING --no-warn-unused-cli -DCMAKE_BUILD_TYPE=None -DCMAKE_SYSTEM_NAME=Windows
  -DCMAKE_C_COMPILER=x86_64-w64-mingw32-gcc-posix -DCMAKE_CXX_COMPILER=x86_64-w64-mingw32-g++-posix
  -DCMAKE_EXE_LINKER_FLAGS=-static -DCMAKE_SHARED_LINKER_FLAGS=-static
)
cmake -S /usr/src/googletest -B "$build/gtest" "${cross[@]}" -DBUILD_GMOCK=OFF \
  -DCMAKE_INSTALL_PREFIX="$build/root"
cmake --build "$build/gtest" -j "$jobs" --target install >/dev/null
cmake -S . -B "$build" "${cross[@]}" -DCMAKE_PREFIX_PATH="$build/root" \
  -DCMAKE_CROSSCOMPILING_EMULATOR=wine -DLIANGYI_LLVM=OFF -DLIANGYI_PYTHON=OFF -DLIANGYI_TESTS=ON
cmake --build "$build" -j "$jobs"

trap 'wineserver --kill' EXIT # Only that of this prefix.
wineboot --init
ctest --test-dir "$build" --output-on-failure --timeout 900
LIANGYI_WINDOWS_BUILD=$build .venv/bin/python -m pytest tests/test_windows.py
