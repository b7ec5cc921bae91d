#pragma once

// The trees that lay fields out.

#include <optional>

#include "liangyi/data.h"

namespace liangyi {

/// What `node(i, j)` gives in a kernel.
class Cell {
 public:
  using Where = detail::Where;

  Cell(std::shared_ptr<detail::TreeNodeData> node, std::vector<detail::Node> indices)
      : node_(std::move(node)), indices_(std::move(indices)) {}

  // Of a pointer or a bitmasked node.

  /// Whatever the cells above it are.
  Bool is_active(Where where = Where::current()) const { return state("is_active", where) != 0; }
  /// Activates those above it too.
  void activate(Where where = Where::current()) const { state("activate", where) = 1; }
  /// Of a dynamic node, empties the list.
  void deactivate(Where where = Where::current()) const { state("deactivate", where) = 0; }

  // Of a dynamic node.

  Int length(Where where = Where::current()) const { return state("length", where); }
  /// Adds a cell, with a value for each field in the order of placing. Gives the old length.
  template <detail::Operand... Rest>
  Int append(detail::AnyValue first, const Rest&... rest) const {
    return Int(detail::append(*node_, indices_, {first.node, detail::node_of(rest)...}));
  }

 private:
  Ref<int> state(std::string_view use, Where where) const {
    detail::locate(where);
    return Ref<int>(detail::state_of(*node_, indices_, use));
  }

  std::shared_ptr<detail::TreeNodeData> node_;
  std::vector<detail::Node> indices_;
};

/// A node of a layout: a grid of cells, each of which holds all of the node's children.
class SNode {
 public:
  using Axes = std::vector<int>;
  using Sizes = detail::Extents;  ///< One for each axis, or one for all.
  using Where = detail::Where;

  explicit SNode(std::shared_ptr<detail::TreeNodeData> data) : data_(std::move(data)) {}

  /// A child whose cells all exist.
  SNode dense(const Axes& axes, const Sizes& sizes, Where where = Where::current()) const {
    return SNode(detail::child(*data_, "dense", axes, sizes, 0, where));
  }
  /// A child whose cells get memory one by one, when they are first written.
  SNode pointer(const Axes& axes, const Sizes& sizes, Where where = Where::current()) const {
    return SNode(detail::child(*data_, "pointer", axes, sizes, 0, where));
  }
  /// A child whose cells all have memory, but of which loops visit only the written ones.
  SNode bitmasked(const Axes& axes, const Sizes& sizes, Where where = Where::current()) const {
    return SNode(detail::child(*data_, "bitmasked", axes, sizes, 0, where));
  }
  /// A list of up to `size` cells, on an axis after all those above it. It grows by about `chunk`.
  SNode dynamic(int axis, std::int64_t size, std::optional<std::int64_t> chunk = {},
                Where where = Where::current()) const {
    return SNode(detail::child(*data_, "dynamic", {axis}, {size}, chunk.value_or(size), where));
  }
  /// A child whose cells, of one quantised number each, share a word.
  SNode quant_array(const Axes& axes, const Sizes& sizes, int word_bits = 32,
                    Where where = Where::current()) const {
    return SNode(detail::child(*data_, "packed", axes, sizes, word_bits, where));
  }
  /// A word in each cell, which the quantised fields that are placed in it fill from its lowest
  /// bit.
  SNode bitpacked(int word_bits = 32, Where where = Where::current()) const {
    return SNode(detail::child(*data_, "packed", {}, {}, word_bits, where));
  }

  /// Puts an element of the field in each cell. `offset` is the lowest index on each axis.
  template <class T, int N>
  SNode place(const Field<T, N>& field, const Sizes& offset = {},
              Where where = Where::current()) const {
    detail::place(*data_, field.data(), offset, where);
    return *this;
  }

  /// Deactivates the sparse cells of this node and of those below it.
  void deactivate_all(Where where = Where::current()) const {
    detail::deactivate_all(*data_, where);
  }

  /// In a kernel: a cell of a sparse node, or the list of a dynamic one in a cell of its parent.
  /// It takes the indices of that cell, as integers or as a vector.
  template <detail::Integers... I>
  Cell operator()(const I&... indices) const {
    return {data_, {detail::node_as<int>(indices)...}};
  }

 private:
  std::shared_ptr<detail::TreeNodeData> data_;
};

}  // namespace liangyi
