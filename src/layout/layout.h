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
  std::int64_t row_bytes = 0;  ///< One step along the outermost axis.
};

struct Layout {
  std::vector<BufferLayout> buffers;
  std::vector<NodeLayout> nodes;  ///< Indexed by `NodeId`.
};

/// Gives each child of the root a buffer, and lays cells out as C structs. Children that hold
/// components of one field share a buffer, so that a component can be chosen by a stride.
Layout compile(const Tree& tree);

Placement placement_of(const Tree& tree, const Layout& layout, NodeId place);

/// The components of a vector or matrix, row-major and all of one buffer, as one placement with
/// trailing axes; or nothing, when they are not evenly spaced.
std::optional<Placement> join(const std::vector<Placement>& components, const Shape& element_shape);

/// One line a node, with its offset and size; a `place` node also shows its strides.
std::string print(const Tree& tree, const Layout& layout, NodeId top = kRoot);

}  // namespace ly::layout
