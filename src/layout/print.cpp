#include <algorithm>
#include <set>

#include "layout/layout.h"
#include "support/format.h"

namespace ly::layout {
namespace {

std::string describe_dense(const Node& node, const NodeLayout& layout) {
  std::string text = "dense";
  for (const Split& split : node.splits) {
    text += strf(" {}={}", static_cast<char>('i' + split.axis), split.size);
  }
  return text + strf(": {} bytes, {} a cell", layout.bytes, layout.cell_bytes);
}

std::string describe_place(const Node& node, const Placement& placement) {
  std::string strides;
  for (const Axis& axis : placement.axes) {
    if (!strides.empty()) strides += ", ";
    for (const Digit& digit : axis.digits) {
      if (&digit != axis.digits.data()) strides += strf(" / {} x ", digit.size);
      strides += std::to_string(digit.stride);
    }
  }
  std::string text = strf("place {}{}{}: strides ({})", node.name, node.name.empty() ? "" : " ",
                          name_of(node.element), strides);
  if (std::ranges::any_of(node.first, [](std::int64_t first) { return first != 0; })) {
    text += ", indices from " + to_string(node.first);
  }
  return text;
}

void print_node(const Tree& tree, const Layout& layout, NodeId id, std::size_t depth,
                std::string& text) {
  const Node& node = tree[id];
  const NodeLayout& where = layout.nodes[static_cast<std::size_t>(id)];
  text.append(2 * depth, ' ');
  if (node.parent == kRoot) text += strf("buffer {} ", where.buffer);
  if (node.kind == NodeKind::root) {
    text += "root";
  } else {
    text += strf("+{} {}", where.offset,
                 node.kind == NodeKind::place ? describe_place(node, stored_placement(layout, id))
                                              : describe_dense(node, where));
  }
  text += '\n';
  for (const NodeId child : node.children) print_node(tree, layout, child, depth + 1, text);
}

}  // namespace

std::string print(const Tree& tree, const Layout& layout, NodeId top) {
  std::string text;
  std::set<NodeId> tops;
  for (NodeId id = top; id < tree.size() && top != kRoot; ++id) {
    if (tree.is_under(id, top)) tops.insert(layout.stored.top(layout.stored_as[std::size_t(id)]));
  }
  for (const Level& level : layout.levels) {
    if (top != kRoot && tree.is_under(level.node, top))
      tops.insert(layout.stored.top(level.stored));
  }
  for (const NodeId id : top == kRoot ? std::set{kRoot} : tops) {
    const auto pool = std::ranges::find(layout.levels, id, &Level::pool);
    if (pool != layout.levels.end()) text += strf("a block of {}: ", to_string(tree[pool->node]));
    print_node(layout.stored, layout, id, 0, text);
  }
  return text;
}

}  // namespace ly::layout
