#!/usr/bin/env bash
# Compiles src/support for both of macOS's processors. Nothing is linked or run. Zig's package, from
# `pip install ziglang`, has the system's headers and a Clang.
set -euo pipefail
cd "$(dirname "$0")/.."

build=build/macos
mkdir -p "$build/include"
ln -sfn /usr/include/fmt "$build/include/fmt"

for target in aarch64-macos.11.0 x86_64-macos.11.0; do
  printf '%s\n' src/support/*.cpp src/support/os/{.,posix,watching,darwin}/*.cpp |
    xargs -P "${JOBS:-$(nproc)}" -I {} .venv/bin/python -m ziglang c++ -target "$target" \
      -std=c++20 -O0 -g0 -Wall -Wextra -Werror -Wno-missing-field-initializers \
      -Isrc -isystem "$build/include" -c {} -o "$build/last.o"
done
