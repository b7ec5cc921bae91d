#pragma once

// What a translation tells the tools of this folder about a kernel, beside its IR. Passes keep the
// numbers of locations, so the notes also serve the kernel's derivatives.

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "ir/kernel.h"

namespace ly::debug {

class Interpreter;

/// A loop's index, as the program sees it.
struct LoopIndex {
  std::string name;
  ir::Value value;    ///< In the frontend IR, unless that has been rewritten.
  int position = -1;  ///< Among the loop's parameters, if it is one.
};

struct LoopNote {
  std::uint32_t location = 0;
  std::vector<LoopIndex> indices;
};

/// A probe is an `if` that nothing uses, with a location of its own. Its first arm yields the local
/// variables, and runs only when a debugger wants them.
enum class Probe : std::uint8_t { none, line, breakpoint };

struct Notes {
  bool checks_nan = false;
  bool checks_races = false;
  /// For a location in an inlined function, that of the call.
  std::map<std::uint32_t, std::uint32_t> callers;
  std::set<std::uint32_t> allow_nan;
  std::vector<LoopNote> loops;

  std::map<std::uint32_t, Probe> probes;
  /// Unless it is empty, the kernel is interpreted, and this takes each launch to its end.
  std::function<void(Interpreter&)> conduct;

  /// A line of text for each call that leads to a location, each after a line break.
  std::string calls_to(const ir::Kernel& kernel, std::uint32_t location) const;
};

/// As in a traceback.
std::string describe(const SourceLocation& where);

}  // namespace ly::debug
