#pragma once

// A large second stack for each thread, on which recursion runs.

#include <cstddef>

#include "support/function_ref.h"

namespace ly {

/// The addresses at the end of a deep stack. The higher ones are kept for ordinary C++, and the
/// lower ones fault.
struct StackEnd {
  const std::byte* lowest = nullptr;
  const std::byte* end = nullptr;

  bool contains(const void* address) const { return lowest <= address && address < end; }
};

/// Runs `code`, which must not throw, with at least `bytes` of stack. Only the pages that it
/// reaches take memory, and most of those are given back. False if the system has no room for the
/// stack.
bool run_on_deep_stack(std::size_t bytes, FunctionRef<void(StackEnd)> code);

}  // namespace ly
