#pragma once

// The loops that keep a sparse structure's books. Each emits top-level code, and leaves the
// structure sound wherever Ctrl-C stops it.

#include "ir/builder.h"

namespace ly::passes::sparse {

/// Lists the active cells of a level, unless nothing has changed since that was last done.
void refresh_list(ir::Builder& b, int level);

/// Zeroes and frees the blocks of a pool that no pointer leads to any more.
void collect_garbage(ir::Builder& b, int pool);

/// Deactivates every cell of a level and of all the levels below it.
void deactivate_all(ir::Builder& b, int level);

}  // namespace ly::passes::sparse
