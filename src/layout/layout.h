#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "layout/tree.h"

namespace ly::layout {

/// One level of an axis: an index splits in mixed radix, and each digit steps by its stride.
struct Digit {
  std::int64_t size = 1;
  std::int64_t stride = 0;  ///< In elements.

  bool operator==(const Digit&) const = default;
};

struct Axis {
  std::int64_t first = 0;
  std::int64_t extent = 1;
  std::vector<Digit> digits;  ///< Most significant first; at least one.

  /// In elements, for an index counted from `first`.
  std::int64_t offset_of(std::int64_t position) const;
  bool operator==(const Axis&) const = default;
};

/// Where the scalars of a `place` node lie.
struct Placement {
  Scalar element = Scalar::none;
  int buffer = 0;
  std::int64_t offset = 0;  ///< In elements, from the start of the buffer.
  std::vector<Axis> axes;

  // As in `ir::Array`, for what lies in a sparse tree.
  int level = -1;
  unsigned axis_set = 0;
  std::int64_t block_stride = 0;

  /// The highest offset of an element from the start of the buffer.
  std::int64_t reach() const;
};

struct NodeLayout {
  int buffer = 0;
  std::int64_t offset = 0;  ///< In bytes, within the parent's cell, or the buffer under the root.
  std::int64_t cell_bytes = 0;
  std::int64_t bytes = 0;
  std::int64_t alignment = 1;
};

struct BufferLayout {
  std::int64_t bytes = 0;
  bool is_pool = false;  ///< It fills from the start, and most of it may never be used.
};

/// A sparse node, or a step on the way to a dynamic node's chunks. See `ir::Level`.
struct Level {
  NodeKind kind = NodeKind::pointer;
  NodeId node = -1;
  int parent = -1;
  std::vector<Split> extents;
  NodeId stored = -1;  ///< Its `cells` in the stored tree.
  NodeId pool = -1;    ///< Likewise, one block of a pointer.
  std::int64_t longest = 0;
  /// One that the level lacks has no element type.
  Placement cells{}, state{}, shared{}, list{}, owners{}, spare{}, words{};
};

struct Layout {
  /// What memory holds, as dense nodes alone. A pointer is a table of block numbers, and its cell
  /// a child of the root that its pool repeats. For a dense tree this is the tree itself.
  Tree stored;
  std::vector<BufferLayout> buffers;
  std::vector<NodeLayout> nodes;  ///< Of the stored tree.
  std::vector<Level> levels;      ///< Parents first.

  // For each node of the program's tree.
  std::vector<NodeId> stored_as;  ///< Its cell, or its word.
  std::vector<int> level_of;      ///< The nearest level at or above it, or -1.
};

/// The size of each pool with its books. Within these, it has room for every cell twice.
struct PoolBudget {
  std::int64_t least_bytes = 0;
  std::int64_t most_bytes = std::int64_t{1} << 30;
};

/// Gives each child of the root a buffer, and lays cells out as C structs. Children that hold
/// components of one field share a buffer, so that a component can be chosen by a stride.
Layout compile(const Tree& tree, const PoolBudget& budget = {});

/// For a quantised field this is the placement of its words, of which an axis may have fewer.
Placement placement_of(const Tree& tree, const Layout& layout, NodeId place);
/// Of a `place` node of the stored tree, within its buffer or its block.
Placement stored_placement(const Layout& layout, NodeId place);

/// The components of a vector or matrix, row-major and all of one buffer, as one placement with
/// trailing axes; or nothing, when they are not evenly spaced.
std::optional<Placement> join(const std::vector<Placement>& components, const Shape& element_shape);

/// One line a stored node, with its offset and size; a `place` node also shows its strides.
std::string print(const Tree& tree, const Layout& layout, NodeId top = kRoot);

}  // namespace ly::layout
