#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/bit_field.h"
#include "support/scalar.h"

namespace ly::layout {

constexpr int kMaxAxes = 12;

using Shape = std::vector<std::int64_t>;
using NodeId = int;
constexpr NodeId kRoot = 0;

/// A `packed` node is one word: a `quant_array`, or with no axes a `BitpackedFields`.
enum class NodeKind : std::uint8_t { root, dense, pointer, bitmasked, dynamic, packed, place };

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
  std::int64_t chunk = 0;       ///< How many cells a dynamic node should grow by.

  // A `place` node is one scalar in each cell of its parent.
  Scalar element = Scalar::none;  ///< Or a packed node's word.
  BitField bits{};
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
  NodeId dense(NodeId parent, std::vector<Split> splits);
  /// `detail` is the chunk of a dynamic node, or the bits of a packed one.
  NodeId branch(NodeKind kind, NodeId parent, const std::vector<int>& axes, const Shape& sizes,
                std::int64_t detail = 0);
  /// Throws unless a scalar, quantised or not, may be placed in a node.
  void check_member(NodeId parent, const BitField& bits) const;
  /// An empty `first` means zeros.
  NodeId place(NodeId parent, Scalar element, std::string name, std::uint64_t field,
               Shape first = {}, const BitField& bits = {});

  /// For each axis that is split on the way down to a node, by number: the product of the sizes.
  std::vector<Split> extents(NodeId id) const;
  Shape shape(NodeId id) const;
  /// The child of the root that a node is under.
  NodeId top(NodeId id) const;
  /// Whether `id` is `ancestor` or lies below it.
  bool is_under(NodeId id, NodeId ancestor) const;
  /// Whether all of a node's cells take memory, and a whole scalar each.
  bool is_fully_stored(NodeId id) const;

 private:
  NodeId add(Node node);

  std::vector<Node> nodes_ = std::vector<Node>(1);
};

/// As a program would spell it, such as "pointer(ij, (4, 4))".
std::string to_string(const Node& node);
/// In Python's spelling, such as "(4,)".
std::string to_string(const Shape& shape);
std::int64_t product(const Shape& shape);
/// The index at a row-major position.
Shape unflatten(std::int64_t position, const Shape& shape);

}  // namespace ly::layout
