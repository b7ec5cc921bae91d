#include "layout/layout.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <unordered_map>

#include "layout/sparse.h"
#include "support/error.h"

namespace ly::layout {
namespace {

constexpr std::int64_t kCacheLine = 64;
constexpr std::int64_t kPage = 4096;
constexpr std::int64_t kMostBytes = std::int64_t{1} << 60;

std::size_t at(int id) { return static_cast<std::size_t>(id); }

std::int64_t round_up(std::int64_t value, std::int64_t unit) {
  return (value + unit - 1) / unit * unit;
}

std::int64_t checked_bytes(std::int64_t count, std::int64_t each) {
  if (each != 0 && count > kMostBytes / each) {
    throw Error(ErrorKind::memory, strf("{} cells of {} bytes cannot be addressed", count, each));
  }
  return count * each;
}

/// Children come after their parents, so one backward pass sizes every node.
void size_nodes(const Tree& tree, Layout& layout) {
  for (NodeId id = tree.size() - 1; id > kRoot; --id) {
    NodeLayout& node = layout.nodes[at(id)];
    if (tree[id].kind == NodeKind::place) {
      node.cell_bytes = node.alignment = byte_size(tree[id].element);
    }
    for (const NodeId child_id : tree[id].children) {
      NodeLayout& child = layout.nodes[at(child_id)];
      child.offset = round_up(node.cell_bytes, child.alignment);
      node.cell_bytes = checked_bytes(1, child.offset + child.bytes);
      node.alignment = std::max(node.alignment, child.alignment);
    }
    node.bytes = node.cell_bytes = round_up(node.cell_bytes, node.alignment);
    for (const Split& split : tree[id].splits) node.bytes = checked_bytes(split.size, node.bytes);
  }
}

/// For each child of the root, the first of those that it must share a buffer with.
std::vector<NodeId> group_by_field(const Tree& tree) {
  std::vector<NodeId> leader(at(tree.size()));
  std::iota(leader.begin(), leader.end(), 0);
  const auto find = [&](NodeId id) {
    while (leader[at(id)] != id) id = leader[at(id)];
    return id;
  };
  std::unordered_map<std::uint64_t, NodeId> top_of_field;
  for (NodeId id = 1; id < tree.size(); ++id) {
    if (tree[id].kind != NodeKind::place) continue;
    const NodeId mine = find(tree.top(id));
    const NodeId other = find(top_of_field.try_emplace(tree[id].field, mine).first->second);
    leader[at(std::max(mine, other))] = std::min(mine, other);
  }
  for (const NodeId top : tree[kRoot].children) leader[at(top)] = find(top);
  return leader;
}

/// The distance to the next node of a buffer. Large nodes end up a few lines past a multiple of a
/// page apart, or a loop over all of them would fight for one set of the cache.
std::int64_t spacing(std::int64_t bytes) {
  return bytes < kPage ? round_up(bytes, kCacheLine) : round_up(bytes, kPage) + 5 * kCacheLine;
}

void assign_buffers(const Tree& tree, Layout& layout) {
  const std::vector<NodeId> leader = group_by_field(tree);
  std::vector<std::int64_t> next_offset;
  for (const NodeId id : tree[kRoot].children) {
    NodeLayout& node = layout.nodes[at(id)];
    if (leader[at(id)] == id) {
      node.buffer = static_cast<int>(layout.buffers.size());
      layout.buffers.emplace_back();
      next_offset.push_back(0);
    } else {
      node.buffer = layout.nodes[at(leader[at(id)])].buffer;
    }
    BufferLayout& buffer = layout.buffers[at(node.buffer)];
    node.offset = next_offset[at(node.buffer)];
    next_offset[at(node.buffer)] += spacing(node.bytes);
    buffer.bytes = checked_bytes(1, node.offset + node.bytes);
  }
  for (NodeId id = 1; id < tree.size(); ++id) {
    layout.nodes[at(id)].buffer = layout.nodes[at(tree.top(id))].buffer;
  }
}

/// Levels that follow on in memory become one digit, so that they cost no division.
void prepend_digit(Axis& axis, Digit digit) {
  axis.extent *= digit.size;
  if (axis.digits.empty()) {
    axis.digits.push_back(digit);
    return;
  }
  Digit& inner = axis.digits.front();
  if (digit.size == 1) return;
  if (inner.size == 1) {
    inner = digit;
  } else if (digit.stride == inner.size * inner.stride) {
    inner.size *= digit.size;
  } else {
    axis.digits.insert(axis.digits.begin(), digit);
  }
}

}  // namespace

std::int64_t Axis::offset_of(std::int64_t position) const {
  std::int64_t offset = 0;
  for (std::size_t k = digits.size() - 1; k > 0; --k) {
    offset += position % digits[k].size * digits[k].stride;
    position /= digits[k].size;
  }
  return offset + position * digits[0].stride;
}

std::int64_t Placement::reach() const {
  std::int64_t highest = offset;
  for (const Axis& axis : axes) {
    for (const Digit& digit : axis.digits) {
      highest += (digit.size - 1) * std::max<std::int64_t>(digit.stride, 0);
    }
  }
  return highest;
}

Layout compile(const Tree& tree, const PoolBudget& budget) {
  Layout layout;
  plan_storage(tree, layout);
  layout.nodes.resize(at(layout.stored.size()));
  size_nodes(layout.stored, layout);
  assign_buffers(layout.stored, layout);
  add_pools(tree, budget, layout);
  return layout;
}

Placement placement_of(const Tree& tree, const Layout& layout, NodeId place) {
  const Node& parent = tree[tree[place].parent];
  std::vector<Split> extents = tree.extents(place);
  for (const Split& split : tree[place].bits ? parent.splits : std::vector<Split>{}) {
    std::ranges::find(extents, split.axis, &Split::axis)->size /= split.size;
  }
  Placement placement =
      locate(layout, layout.stored_as[at(place)], extents, layout.level_of[at(place)]);
  if (placement.level < 0) placement.axis_set = 0;
  for (std::size_t k = 0; k < extents.size(); ++k) placement.axes[k].first = tree[place].first[k];
  return placement;
}

Placement stored_placement(const Layout& layout, NodeId place) {
  const Tree& tree = layout.stored;
  const std::vector<Split> extents = tree.extents(place);
  const std::int64_t unit = byte_size(tree[place].element);
  Placement placement{.element = tree[place].element,
                      .buffer = layout.nodes[at(place)].buffer,
                      .axes = std::vector<Axis>(extents.size())};
  for (std::size_t k = 0; k < extents.size(); ++k) placement.axes[k].first = tree[place].first[k];

  for (NodeId id = place; id != kRoot; id = tree[id].parent) {
    placement.offset += layout.nodes[at(id)].offset / unit;
    std::int64_t stride = layout.nodes[at(id)].cell_bytes / unit;
    for (const Split& split : tree[id].splits | std::views::reverse) {
      const auto position = std::ranges::find(extents, split.axis, &Split::axis) - extents.begin();
      prepend_digit(placement.axes[static_cast<std::size_t>(position)], {split.size, stride});
      stride *= split.size;
    }
  }
  return placement;
}

std::optional<Placement> join(const std::vector<Placement>& components,
                              const Shape& element_shape) {
  const Placement& origin = components[0];
  Shape strides(element_shape.size(), 1);
  std::int64_t step = 1;
  for (std::size_t axis = element_shape.size(); axis-- > 0; step *= element_shape[axis]) {
    if (element_shape[axis] > 1) {
      strides[axis] = components[static_cast<std::size_t>(step)].offset - origin.offset;
    }
  }
  for (std::size_t k = 0; k < components.size(); ++k) {
    const Shape index = unflatten(static_cast<std::int64_t>(k), element_shape);
    const std::int64_t expected =
        std::inner_product(index.begin(), index.end(), strides.begin(), origin.offset);
    const Placement& component = components[k];
    if (component.element != origin.element || component.axes != origin.axes ||
        component.offset != expected || component.level != origin.level ||
        component.axis_set != origin.axis_set) {
      return std::nullopt;
    }
  }
  Placement whole = origin;
  for (std::size_t axis = 0; axis < element_shape.size(); ++axis) {
    whole.axes.push_back({0, element_shape[axis], {{element_shape[axis], strides[axis]}}});
  }
  return whole;
}

}  // namespace ly::layout
