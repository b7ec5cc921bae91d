#pragma once

#include <optional>

#include "autodiff/autodiff.h"

namespace ly::autodiff {

struct Ordering {
  bool changes_kernel = false;
  /// With `Problem::must_repeat`, a loop that may still give other results when it runs again.
  std::optional<Note> unrepeatable;
};

/// Makes a kernel one that can be undone from the values that it reads. An update whose gradient
/// needs the old value becomes a load and a store. A parallel loop becomes serial if its gradient
/// depends on the order of its iterations. A loop over active cells tests each, if more may be
/// active by the time that it is undone.
Ordering put_in_order(ir::Kernel& kernel, const Problem& problem);

}  // namespace ly::autodiff
