#pragma once

// Automatic differentiation. Each function takes frontend IR and leaves shallow IR with variables,
// which is then compiled like any other kernel. What cannot be differentiated throws `Error`.

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "ir/kernel.h"

namespace ly::autodiff {

/// Where the derivatives of an array's elements are.
struct Companion {
  struct Part {
    int array = 0;
    std::vector<std::int64_t> trailing;  ///< Follows the indices of the element.
  };

  /// One part for the whole array, or one for each component of an element, row by row.
  std::vector<Part> parts;
  /// Nobody wants the gradient of what the array held before the kernel. Reverse mode then leaves
  /// the companion unwritten where it can.
  bool is_only_a_seed = false;
  /// For a sparse array that shares cells with its companion, the array that says which are active.
  int presence = -1;
};

/// From `ti.stop_grad`: in the block that holds `marker`, what is read from `array` is constant.
struct GradientStop {
  ir::Value marker;
  int array = 0;
};

struct Problem {
  std::map<std::int64_t, Companion> companions;  ///< By array. Any other array is constant.
  std::vector<GradientStop> stops;
  bool fast_math = true;
};

/// Something to tell the user about a line.
struct Note {
  std::string text;
  SourceLocation where;
};

/// Computes the kernel's values and, in the companions, their derivatives along one direction.
void forward_mode(ir::Kernel& kernel, const Problem& problem);

/// Carries gradients from the companions of what the kernel wrote to those of what it read. It
/// writes nothing else, and computes again what it needs from memory. Returns a warning for each
/// read that it needs and that the kernel itself is seen to overwrite.
std::vector<Note> reverse_mode(ir::Kernel& kernel, const Problem& problem);

enum class Checksums : std::uint8_t {
  beside_effects,  ///< The kernel still does its work.
  alone,           ///< It reads what reverse mode would read now, and changes nothing.
};

/// Adds a u32 result for each line and array that reverse mode reads again: a checksum of the
/// values read. The gradient is right if the two kinds agree. Returns, for each, the error if not.
std::vector<Note> add_checksums(ir::Kernel& kernel, const Problem& problem, Checksums kind);

}  // namespace ly::autodiff
