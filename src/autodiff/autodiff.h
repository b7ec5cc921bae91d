#pragma once

// Automatic differentiation. Each function takes what `prepare` leaves, and gives shallow IR with
// variables, which is then compiled like any other kernel. What cannot be differentiated throws
// `Error`. reversal.h has what a tape adds.

#include <cstdint>
#include <map>
#include <set>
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
  bool is_read_as_constant = false;
};

struct Problem {
  std::map<std::int64_t, Companion> companions;  ///< By array. Any other array is constant.
  bool fast_math = true;
  bool on_cpu = true;
  /// A gradient of zero stays zero also where memory holds an infinity or a NaN, and not only where
  /// the kernel makes one.
  bool distrusts_memory = false;
  /// In forward mode: the result will be differentiated in its turn.
  bool is_first_of_several = false;

  // For a tape.

  std::set<std::int64_t> gradients;  ///< Arrays that the reverse pass itself changes.
  /// The kernel may be run again, and must then put each value in the same place.
  bool must_repeat = false;
  /// Moves apart the repeated values of `svd` and `sym_eig`, by a little.
  bool splits_values = false;
};

/// From `ti.stop_grad`: in the block that holds `marker`, what is read from `array` is constant.
struct GradientStop {
  ir::Value marker;
  int array = 0;
};

/// Something to tell the user about a line.
struct Note {
  std::string text;
  SourceLocation where;
};

/// Lowers frontend IR to shallow IR whose random numbers are those of the kernel itself.
void prepare(ir::Kernel& kernel, const std::vector<GradientStop>& stops);

/// The arrays that the kernel writes to values that depend on those of `sources`.
std::set<std::int64_t> arrays_varied_by(const ir::Kernel& kernel, std::set<std::int64_t> sources,
                                        const std::set<std::int64_t>& constant);

/// Computes the kernel's values and, in the companions, their derivatives along one direction.
void forward_mode(ir::Kernel& kernel, const Problem& problem);

/// Carries gradients from the companions of what the kernel wrote to those of what it read. It
/// writes nothing else, and computes again what it needs from memory. Returns a warning for each
/// read that it needs and that the kernel itself is seen to overwrite.
std::vector<Note> reverse_mode(ir::Kernel& kernel, const Problem& problem);

}  // namespace ly::autodiff
