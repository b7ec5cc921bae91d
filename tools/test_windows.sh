#!/usr/bin/env bash
# Builds the runtime and the probe for Windows, with MinGW, and tests them and exported kernels under
# Wine. Needs the module built, and these packages of Debian:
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
  -DLIANGYI_LLVM=OFF -DLIANGYI_PYTHON=OFF -DLIANGYI_TESTS=ON
tests=(os_test report_test disk_cache_test executor_test)
cmake --build "$build" -j "$jobs" --target liangyi-probe "${tests[@]}"

trap 'wineserver --kill || true' EXIT # Only that of this prefix.
wineboot --init
for test in "${tests[@]}"; do wine "$build/bin/$test.exe"; done
LIANGYI_WINDOWS_BUILD=$build .venv/bin/python -m pytest tests/test_windows.py
