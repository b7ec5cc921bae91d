#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ly::geometry {

/// A leaf holds its first slot above a count of this many bits.
constexpr int kCountBits = 3;
constexpr std::int64_t kMostBoxes = (std::int64_t{1} << (31 - kCountBits)) - 1;

struct TreeShape {
  int width = 2;      ///< The children of a node.
  int leaf_size = 1;  ///< The most boxes in a leaf.
  int depth = 64;     ///< The most levels, which must suffice for a balanced tree.
};

/// Which boxes belong together. Kernels compute the bounds of the nodes.
struct BoxTree {
  /// `width` for each node: a later node, or `~(first << kCountBits | count)` for a run of slots.
  std::vector<std::int32_t> children;
  std::vector<std::int32_t> order;   ///< The box in each slot.
  std::vector<std::int32_t> levels;  ///< The first node of each level, and then the number of all.
};

/// Splits by the surface-area heuristic. Each box is three lower and three upper bounds, all
/// finite. There is always a root, and at most one node for each box.
BoxTree build_box_tree(std::span<const double> bounds, const TreeShape& shape);

}  // namespace ly::geometry
