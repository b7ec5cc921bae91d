#pragma once

// Facts about a kernel that the profiler's advice rests on.

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/kernel.h"

namespace ly::passes {

/// An access that leaps through memory from one lane to the next, or in scalar code from one
/// iteration of the innermost loop to the next.
struct Stride {
  std::uint32_t location = 0;
  std::size_t array = 0;
  bool is_write = false;
  std::int64_t bytes = 0;  ///< 0 if only a launch knows.
  int axis = -1;           ///< The one that has this stride, if any.

  bool operator==(const Stride&) const = default;
};

/// Of a task of deep IR.
std::vector<Stride> find_strides(const ir::Kernel& kernel, const ir::Inst& task);

/// Where f32 values are widened to meet an f64 number that the program did not load or cast.
struct Widening {
  std::uint32_t location = 0;
  std::uint32_t cause = 0;        ///< Where that number first appears.
  std::optional<double> literal;  ///< Its value, unless it is an argument.

  bool operator==(const Widening&) const = default;
};

/// Of frontend IR.
std::vector<Widening> find_widenings(const ir::Kernel& kernel);

/// Whether shallow IR is nothing but loops that reach dense arrays at their own row, or at a
/// constant distance from it.
bool is_made_of_stencils(const ir::Kernel& kernel);

}  // namespace ly::passes
