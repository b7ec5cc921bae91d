#pragma once

#include <cstddef>

#include "ir/kernel.h"

namespace ly::passes {

/// A line's entry in the table that `count_lanes` adds to. Each lane counts as often as the
/// instructions that it ran cost cycles.
struct LaneCount {
  double live = 0;
  double all = 0;
};

/// Makes each block within a `lanes` loop add to a table, which has a `LaneCount` for each of the
/// kernel's locations. Its address is in one more slot, and no two threads may share it. Comes just
/// before `vectorize`, so that it changes no schedule and no result.
void count_lanes(ir::Kernel& kernel);

/// Whether a task of deep IR may run vector code with some lanes off.
bool has_masks(const ir::Kernel& kernel, const ir::Inst& task);

}  // namespace ly::passes
