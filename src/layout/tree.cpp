#include "layout/tree.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "layout/bit_packing.h"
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
  return branch(NodeKind::dense, parent, axes, sizes);
}

NodeId Tree::dense(NodeId parent, std::vector<Split> splits) {
  return add({.kind = NodeKind::dense, .parent = parent, .splits = std::move(splits)});
}

NodeId Tree::branch(NodeKind kind, NodeId parent, const std::vector<int>& axes, const Shape& sizes,
                    std::int64_t detail) {
  Node node{.kind = kind, .parent = parent, .splits = splits_of(axes, sizes)};
  const NodeKind above = (*this)[parent].kind;
  if (above == NodeKind::packed ||
      (above == NodeKind::dynamic && (kind != NodeKind::packed || !axes.empty()))) {
    refuse("only fields can go under {}", to_string((*this)[parent]));
  }
  if (kind == NodeKind::packed) node.element = word_type(static_cast<int>(detail));
  if (kind == NodeKind::dynamic) {
    const std::vector<Split> outer = extents(parent);
    if (axes.size() != 1 || (!outer.empty() && outer.back().axis >= axes[0])) {
      refuse("a dynamic node takes one axis, which must come after all those above it");
    }
    if (detail <= 0) refuse("chunk_size must be positive, but is {}", detail);
    node.chunk = detail;
  }
  if (axes.empty() && (kind == NodeKind::pointer || kind == NodeKind::bitmasked)) {
    refuse("a sparse node needs at least one axis");
  }
  std::int64_t cells = 1;
  for (const auto& splits : {extents(parent), node.splits}) {
    for (const Split& split : splits) {
      if (__builtin_mul_overflow(cells, split.size, &cells)) {
        throw Error(ErrorKind::memory,
                    strf("the sizes {} make more than 2^63 cells", to_string(sizes)));
      }
    }
  }
  bool is_sparse = kind != NodeKind::dense && kind != NodeKind::packed;
  for (NodeId id = parent; id != kRoot; id = (*this)[id].parent) {
    is_sparse |= (*this)[id].kind != NodeKind::dense;
  }
  const std::vector<Split> outer = extents(parent);
  for (const Split& split : node.splits) {
    const auto same = std::ranges::find(outer, split.axis, &Split::axis);
    const std::int64_t extent = split.size * (same == outer.end() ? 1 : same->size);
    if (is_sparse &&
        extent > (kind == NodeKind::dynamic ? 1 << 30 : std::numeric_limits<std::int32_t>::max())) {
      refuse("an axis of {} cells is too long for the 32-bit indices of a sparse tree", extent);
    }
  }
  return add(std::move(node));
}

void Tree::check_member(NodeId parent, const BitField& bits) const {
  const Node& node = (*this)[parent];
  if (bits && node.kind != NodeKind::packed) {
    refuse("a quantised field takes no shape; place it in a ti.BitpackedFields or a quant_array");
  }
  if (node.kind != NodeKind::packed || (bits && node.splits.empty())) return;
  if (!bits || bits.kind == BitField::Kind::real || !node.children.empty()) {
    refuse("a quant_array holds exactly one scalar field, of a quantised int or fixed type");
  }
  std::int64_t needed = bits.bits;
  for (const Split& split : node.splits) needed *= std::min<std::int64_t>(split.size, 1 << 20);
  if (needed > bit_width(node.element)) {
    refuse("the cells of the quant_array need {} bits, but max_num_bits is {}", needed,
           bit_width(node.element));
  }
}

NodeId Tree::place(NodeId parent, Scalar element, std::string name, std::uint64_t field,
                   Shape first, const BitField& bits) {
  check_member(parent, bits);
  const std::size_t rank = extents(parent).size();
  if (first.empty()) first.resize(rank);
  if (first.size() != rank) {
    refuse("the offset {} does not fit the shape {}; give one number for each axis",
           to_string(first), to_string(shape(parent)));
  }
  return add({.kind = NodeKind::place,
              .parent = parent,
              .element = element,
              .bits = bits,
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

bool Tree::is_under(NodeId id, NodeId ancestor) const {
  while (id > ancestor) id = (*this)[id].parent;
  return id == ancestor;
}

bool Tree::is_fully_stored(NodeId id) const {
  for (; id != kRoot; id = (*this)[id].parent) {
    const NodeKind kind = (*this)[id].kind;
    if (kind == NodeKind::pointer || kind == NodeKind::dynamic || kind == NodeKind::packed) {
      return false;
    }
  }
  return true;
}

std::string to_string(const Node& node) {
  constexpr std::array<std::string_view, 7> kNames = {
      "root", "dense", "pointer", "bitmasked", "dynamic", "quant_array", "place"};
  std::string letters;
  Shape sizes;
  for (const Split& split : node.splits) {
    letters += static_cast<char>('i' + split.axis);
    sizes.push_back(split.size);
  }
  return strf("{}({}, {})", kNames.at(static_cast<std::size_t>(node.kind)), letters,
              sizes.size() == 1 ? std::to_string(sizes[0]) : to_string(sizes));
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
