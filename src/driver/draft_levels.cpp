// The part of a draft that declares sparse structures and bit fields.

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "driver/field_tree.h"
#include "driver/kernel_draft.h"
#include "support/pool_format.h"

namespace ly::driver {
namespace {

using layout::NodeId;
using layout::NodeKind;

std::size_t at(int number) { return static_cast<std::size_t>(number); }

ir::Level::Kind kind_of(const layout::Level& level) {
  using Kind = ir::Level::Kind;
  return level.kind == NodeKind::pointer     ? Kind::pointer
         : level.kind == NodeKind::bitmasked ? Kind::bitmasked
                                             : Kind::dynamic;
}

/// The `place` nodes in a cell, including those of its packed words.
std::vector<NodeId> places_in(const layout::Tree& nodes, NodeId node) {
  std::vector<NodeId> places;
  for (const NodeId child : nodes[node].children) {
    const bool is_packed = nodes[child].kind == NodeKind::packed;
    const std::vector<NodeId> more = is_packed ? places_in(nodes, child) : std::vector{child};
    places.insert(places.end(), more.begin(), more.end());
  }
  return places;
}

/// Unlike `FieldTree::describe` it names no line, so that code stays the same when lines move.
std::string name_in_code(const FieldTree& tree, NodeId node) {
  const layout::Tree& nodes = tree.nodes();
  std::string text = "the node " + layout::to_string(nodes[node]);
  for (NodeId id = node; id < nodes.size(); ++id) {
    if (nodes[id].kind != NodeKind::place || !nodes.is_under(id, node)) continue;
    const std::shared_ptr<Field> field = tree.field_at(id).first;
    if (field && !field->name().empty()) return text + " above '" + field->name() + "'";
  }
  return text;
}

}  // namespace

int KernelDraft::add_level(const FieldTree& tree, int level) {
  if (const auto known = levels_.find({&tree, level}); known != levels_.end()) return known->second;
  const std::vector<layout::Level>& levels = tree.layout().levels;
  int shared = -1;
  for (int number = 0; number < std::ssize(levels); ++number) {
    const layout::Level& source = levels[at(number)];
    if (source.shared.buffer != levels[at(level)].shared.buffer) continue;
    const auto part = [&](const layout::Placement& placement, const char* name) {
      if (placement.element == Scalar::none) return -1;
      return bind_placement(tree, tree.level_buffer(placement.buffer), placement, name);
    };
    if (shared < 0) shared = part(source.shared, "revision");
    layout::Placement state = source.state;
    if (tree.level_buffer(state.buffer)->mirror() != nullptr) state.axes[0].extent = pool::kRoom;
    ir::Level declared{.kind = kind_of(source),
                       .name = name_in_code(tree, source.node),
                       .parent = source.parent < 0 ? -1 : levels_.at({&tree, source.parent}),
                       .cells = part(source.cells, "cells"),
                       .state = part(state, "state"),
                       .shared = shared,
                       .list = part(source.list, "list"),
                       .owners = part(source.owners, "owners"),
                       .spare = part(source.spare, "spare"),
                       .words = part(source.words, "pool"),
                       .longest = source.longest};
    levels_[{&tree, number}] = static_cast<int>(kernel_.levels.size());
    kernel_.levels.push_back(std::move(declared));
  }
  return levels_.at({&tree, level});
}

std::pair<std::weak_ptr<FieldTree>, NodeId> KernelDraft::origin_of(int level) const {
  const auto [tree, number] = std::ranges::find_if(levels_, [&](const auto& entry) {
                                return entry.second == level;
                              })->first;
  return {std::const_pointer_cast<FieldTree>(tree->shared_from_this()),
          tree->layout().levels[at(number)].node};
}

int KernelDraft::add_presence(const FieldTree& tree, NodeId node, const layout::Shape& first) {
  const layout::Layout& layout = tree.layout();
  const int level = layout.level_of[at(node)];
  if (level < 0) return -1;
  const layout::Level* pool = &layout.levels[at(level)];
  while (pool != nullptr && pool->kind != NodeKind::pointer) {
    pool = pool->parent < 0 ? nullptr : &layout.levels[at(pool->parent)];
  }
  ir::Array presence{.name = "presence", .element = Scalar::i32};
  presence.level = add_level(tree, level);
  presence.role = ir::Role::presence;
  const std::vector<layout::Split> extents = tree.nodes().extents(node);
  for (const auto& [number, extent] : extents) {
    presence.axis_set |= 1U << static_cast<unsigned>(number);
    ir::Axis& axis =
        presence.axes.emplace_back(ir::Axis{first[presence.axes.size()], {extent}, {{}}});
    if (pool == nullptr) continue;
    const auto split = std::ranges::find(pool->extents, number, &layout::Split::axis);
    const bool is_list = pool->longest != 0 && number == extents.back().axis;
    const std::int64_t blocks = split == pool->extents.end() ? 1 : split->size;
    axis.digits.push_back({is_list ? pool->longest : extent / blocks, {}});
  }
  // A last digit marks that dense cells lie below the level, even if there is only one.
  for (NodeId id = node; id != layout.levels[at(level)].node; id = tree.nodes()[id].parent) {
    if (!tree.nodes()[id].splits.empty()) presence.axes[0].digits.push_back({1, {}});
  }
  return kernel_.add_array(std::move(presence));
}

int KernelDraft::bind_component(const Field& field, std::size_t component,
                                const std::string& name) {
  const Field::Component& own = field.components()[component];
  if (!own.bits) return bind_placement(*own.tree, own.buffer, own.placement, name);

  const layout::Tree& nodes = own.tree->nodes();
  const NodeId word = nodes[own.node].parent;
  const auto [entry, is_new] = words_.try_emplace({own.tree.get(), word});
  if (is_new) entry->second = bind_placement(*own.tree, own.buffer, own.placement, name + ".word");
  ir::Array numbers{
      .name = name, .element = own.element, .axes = kernel_.arrays[at(entry->second)].axes};
  for (std::size_t k = 0; const std::int64_t extent : nodes.shape(own.node)) {
    numbers.axes[k++].extent = {extent};
  }
  numbers.words = entry->second;
  numbers.bits = {own.bits};
  for (const NodeId other : nodes[word].children) {
    const BitField& bits = nodes[other].bits;
    if (other != own.node && bits.shares_exponent &&
        bits.exponent_shift == own.bits.exponent_shift) {
      numbers.bits.push_back(bits);
    }
  }
  return bind(own.buffer, std::move(numbers));
}

std::vector<Access::Component> KernelDraft::add_members(const FieldTree& tree, NodeId node,
                                                        std::size_t count) {
  const std::vector<NodeId> places = places_in(tree.nodes(), node);
  std::unordered_set<std::shared_ptr<Field>> derivatives;
  for (const NodeId place : places) {
    const std::shared_ptr<Field> field = tree.field_at(place).first;
    if (field && places.size() > count) derivatives.insert({field->adjoint, field->dual});
  }
  std::vector<Access::Component> members;
  for (const NodeId place : places) {
    const auto [field, component] = tree.field_at(place);
    if (!field) {
      members.push_back({-1, {}});
    } else if (!derivatives.contains(field)) {
      const std::string name = field->name().empty() ? "list" : field->name();
      members.push_back(declare(field, name).components[component]);
    }
  }
  return members;
}

void KernelDraft::forbid_activation(const FieldTree& tree, NodeId node) {
  const NodeKind kind = tree.nodes()[node].kind;
  if (kind != NodeKind::pointer && kind != NodeKind::bitmasked) return;
  tree.require_memory();
  const int level = add_level(tree, tree.layout().level_of[at(node)]);
  kernel_.levels[at(level)].activates = false;
}

}  // namespace ly::driver
