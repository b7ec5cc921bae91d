#pragma once

// Makes one loop of the loops of several launches, for a GPU, where bands would not pay.

#include <optional>
#include <set>
#include <span>

#include "ir/kernel.h"

namespace ly::passes {

/// Whether shallow IR is one loop over dense arrays, with no effect but on them, and cannot raise.
bool is_one_plain_loop(const ir::Kernel& kernel);

/// The slots that say where such a kernel's arrays lie, and how far its loop goes.
std::set<int> slots_of_shapes(const ir::Kernel& kernel);

/// One such kernel that does the work of `first` and then of `second`, to the same bits, if there
/// is one. `slots` has the new place of each slot of the first and then of the second. Arrays whose
/// memory is the same must get the same places.
std::optional<ir::Kernel> join_kernels(const ir::Kernel& first, const ir::Kernel& second,
                                       std::span<const int> slots);

}  // namespace ly::passes
