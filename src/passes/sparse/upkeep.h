#pragma once

// The loops that keep a sparse structure's books. Each emits top-level code, and leaves the
// structure sound if Ctrl-C stops it between two iterations.

#include "ir/builder.h"

namespace ly::passes::sparse {

/// Lists the active cells of a level, unless nothing has changed since that was last done.
void refresh_list(ir::Builder& b, int level);

/// Zeroes and frees the blocks of a pool that no pointer leads to any more.
void collect_garbage(ir::Builder& b, int pool, bool on_cpu);

/// Deactivates every cell of a level and of all the levels below it.
void deactivate_all(ir::Builder& b, int level, bool on_cpu);

/// Makes a level sound after code that was changing it was left at an arbitrary instruction. Those
/// above it must be sound, and `collect_garbage` should follow.
void repair(ir::Builder& b, int level);

/// Whether a parallel loop is one that lists cells or frees blocks. Until `lower_sparse_accesses`,
/// no other updates a level's state.
bool is_upkeep(const ir::Kernel& kernel, const ir::Inst& loop);

}  // namespace ly::passes::sparse
