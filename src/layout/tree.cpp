#include "layout/tree.h"

#include <algorithm>
#include <array>
#include <utility>

#include "support/error.h"

namespace ly::layout {
namespace {

template <class... Args>
[[noreturn]] void refuse(std::string_view pattern, const Args&... args) {
  throw Error(ErrorKind::state, strf(pattern, args...));
}

std::vector<Split> splits_of(const std::vector<int>& axes, const Shape& sizes) {
  if (sizes.size() != axes.size() && sizes.size() != 1) {
    refuse("the node has {} axes but the sizes {}; give one size, or one for each axis",
           axes.size(), to_string(sizes));
  }
  std::vector<Split> splits;
  for (std::size_t k = 0; k < axes.size(); ++k) {
    const Split split{axes[k], sizes[sizes.size() == 1 ? 0 : k]};
    if (split.axis < 0 || split.axis >= kMaxAxes) {
      refuse("there is no axis {}; a field has at most {} axes", split.axis, kMaxAxes);
    }
    if (split.size <= 0) refuse("every size must be positive, but they are {}", to_string(sizes));
    if (std::ranges::count(axes, split.axis) > 1) {
      refuse("axis {} is listed twice in one node", split.axis);
    }
    splits.push_back(split);
  }
  std::ranges::sort(splits, {}, &Split::axis);
  return splits;
}

}  // namespace

NodeId Tree::dense(NodeId parent, const std::vector<int>& axes, const Shape& sizes) {
  Node node{.kind = NodeKind::dense, .parent = parent, .splits = splits_of(axes, sizes)};
  std::int64_t cells = 1;
  for (const auto& splits : {extents(parent), node.splits}) {
    for (const Split& split : splits) {
      if (__builtin_mul_overflow(cells, split.size, &cells)) {
        throw Error(ErrorKind::memory,
                    strf("the sizes {} make more than 2^63 cells", to_string(sizes)));
      }
    }
  }
  return add(std::move(node));
}

NodeId Tree::place(NodeId parent, Scalar element, std::string name, std::uint64_t field,
                   Shape first) {
  const std::size_t rank = extents(parent).size();
  if (first.empty()) first.resize(rank);
  if (first.size() != rank) {
    refuse("the offset {} does not fit the shape {}; give one number for each axis",
           to_string(first), to_string(shape(parent)));
  }
  return add({.kind = NodeKind::place,
              .parent = parent,
              .element = element,
              .name = std::move(name),
              .first = std::move(first),
              .field = field});
}

NodeId Tree::add(Node node) {
  Node& parent = nodes_[static_cast<std::size_t>(node.parent)];
  if (parent.kind == NodeKind::place) {
    refuse("nothing can go under a field's own node; use its parent()");
  }
  parent.children.push_back(size());
  nodes_.push_back(std::move(node));
  return size() - 1;
}

std::vector<Split> Tree::extents(NodeId id) const {
  std::array<std::int64_t, kMaxAxes> products{};
  for (; id != kRoot; id = (*this)[id].parent) {
    for (const Split& split : (*this)[id].splits) {
      std::int64_t& product = products[static_cast<std::size_t>(split.axis)];
      product = std::max<std::int64_t>(product, 1) * split.size;
    }
  }
  std::vector<Split> result;
  for (std::size_t axis = 0; axis < products.size(); ++axis) {
    if (products[axis] != 0) result.push_back({static_cast<int>(axis), products[axis]});
  }
  return result;
}

Shape Tree::shape(NodeId id) const {
  Shape result;
  for (const Split& extent : extents(id)) result.push_back(extent.size);
  return result;
}

NodeId Tree::top(NodeId id) const {
  while ((*this)[id].parent > kRoot) id = (*this)[id].parent;
  return id;
}

std::string to_string(const Shape& shape) {
  std::string text = "(";
  for (const std::int64_t size : shape) text += strf(text.size() == 1 ? "{}" : ", {}", size);
  return text + (shape.size() == 1 ? ",)" : ")");
}

std::int64_t product(const Shape& shape) {
  std::int64_t result = 1;
  for (const std::int64_t size : shape) result *= size;
  return result;
}

Shape unflatten(std::int64_t position, const Shape& shape) {
  Shape index(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    index[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return index;
}

}  // namespace ly::layout
