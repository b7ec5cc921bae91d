#pragma once

// Reverse mode for a tape, which lets a kernel overwrite anything. The gradient runs on memory as
// the kernel left it, and takes from a trace what was gone by then.

#include <optional>
#include <vector>

#include "autodiff/autodiff.h"
#include "autodiff/reach.h"
#include "autodiff/trace.h"

namespace ly::autodiff {

/// What a gradient takes from the forward pass.
struct Demands {
  std::vector<Reach> memory;
  TraceLayout trace;
};

/// A prepared kernel and one choice of the arrays that have companions, whose parts do not matter.
struct Reversal {
  Reversal(ir::Kernel kernel, const Problem& problem, const Survey& survey);

  Ranges ranges;  ///< Those of the survey, and more.
  Demands traced;
  /// Does without a trace, in a launch that writes to none of `contested`.
  std::optional<Demands> untraced;
  std::vector<Reach> contested;

  ir::Kernel forward;  ///< For `record_trace`.
  ir::Kernel reduced;  ///< For `reverse_with_trace`.
  /// Whether `forward` must run in place of the kernel, even when it has no trace.
  bool changes_kernel = false;
  /// Whether the gradient needs `Problem::splits_values`, since it reaches the vectors of a
  /// decomposition through memory.
  bool stores_vectors = false;
  std::optional<Note> unrepeatable;
};

void reverse_with_trace(ir::Kernel& reduced, const Problem& problem, const Trace& trace);

/// Takes the prints out of a kernel that is to run again, and the writes to some arrays.
void silence(ir::Kernel& kernel, const std::set<std::int64_t>& unwritten);

}  // namespace ly::autodiff
