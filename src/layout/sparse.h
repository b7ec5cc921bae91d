#pragma once

// The steps of `compile` that only sparse and quantised trees need.

#include "layout/layout.h"

namespace ly::layout {

/// Fills in `stored`, `stored_as`, `level_of` and the outline of each level.
void plan_storage(const Tree& tree, Layout& layout);

/// Sizes the pools and adds the buffers for their books. Needs: the stored tree laid out.
void add_pools(const Tree& tree, const PoolBudget& budget, Layout& layout);

/// Where a node of the stored tree lies, as an array of the given extents under a level.
Placement locate(const Layout& layout, NodeId stored, const std::vector<Split>& extents, int level);

}  // namespace ly::layout
