#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/scalar.h"

namespace ly::layout {

constexpr int kMaxAxes = 12;

using Shape = std::vector<std::int64_t>;
using NodeId = int;
constexpr NodeId kRoot = 0;

enum class NodeKind : std::uint8_t { root, dense, place };

/// A node's cells along one axis.
struct Split {
  int axis = 0;
  std::int64_t size = 1;
};

struct Node {
  NodeKind kind = NodeKind::root;
  NodeId parent = -1;
  std::vector<NodeId> children{};
  std::vector<Split> splits{};  ///< By axis number, which is also their order in memory.

  // A `place` node is one scalar in each cell of its parent.
  Scalar element = Scalar::none;
  std::string name{};
  Shape first{};            ///< The lowest index on each axis.
  std::uint64_t field = 0;  ///< Equal for the components of one field, which share a buffer.
};

/// A tree of SNodes: what data there is and how it nests, with no addresses yet.
class Tree {
 public:
  const Node& operator[](NodeId id) const { return nodes_[static_cast<std::size_t>(id)]; }
  int size() const { return static_cast<int>(nodes_.size()); }

  /// One size stands for all of `axes`.
  NodeId dense(NodeId parent, const std::vector<int>& axes, const Shape& sizes);
  /// An empty `first` means zeros.
  NodeId place(NodeId parent, Scalar element, std::string name, std::uint64_t field,
               Shape first = {});

  /// For each axis that is split on the way down to a node, by number: the product of the sizes.
  std::vector<Split> extents(NodeId id) const;
  Shape shape(NodeId id) const;
  /// The child of the root that a node is under.
  NodeId top(NodeId id) const;

 private:
  NodeId add(Node node);

  std::vector<Node> nodes_ = std::vector<Node>(1);
};

/// In Python's spelling, such as "(4,)".
std::string to_string(const Shape& shape);
std::int64_t product(const Shape& shape);
/// The index at a row-major position.
Shape unflatten(std::int64_t position, const Shape& shape);

}  // namespace ly::layout
