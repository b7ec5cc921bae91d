#include "driver/kernel_draft.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "driver/field_tree.h"
#include "driver/variant.h"
#include "support/format.h"

namespace ly::driver {
namespace {

ir::Array array_of(const layout::Placement& placement, std::string name, std::size_t element_axes) {
  ir::Array array;
  array.name = std::move(name);
  array.element = placement.element;
  array.offset = placement.offset;
  array.element_axes = static_cast<int>(element_axes);
  array.padded = true;
  array.axis_set = placement.axis_set;
  array.block_stride = placement.block_stride;
  array.wide = placement.reach() >= kWideOffset;
  for (const layout::Axis& axis : placement.axes) {
    ir::Axis& copy = array.axes.emplace_back();
    copy.first = axis.first;
    copy.extent.value = axis.extent;
    for (const layout::Digit& digit : axis.digits) {
      copy.digits.push_back({digit.size, {digit.stride}});
    }
  }
  return array;
}

/// An access whose components are the trailing axes of one array.
Access access_to(int array, Scalar element, const layout::Shape& element_shape, int rank) {
  Access access;
  access.element = element;
  access.element_shape = element_shape;
  access.is_one_array = true;
  access.rank = rank;
  for (std::int64_t k = 0; k < layout::product(element_shape); ++k) {
    access.components.push_back({array, layout::unflatten(k, element_shape)});
  }
  access.memory_order.resize(static_cast<std::size_t>(rank));
  std::iota(access.memory_order.begin(), access.memory_order.end(), 0);
  return access;
}

void describe_axes(const std::vector<layout::Axis>& axes, Access& access) {
  using Limits = std::numeric_limits<std::int32_t>;
  for (const layout::Axis& axis : axes) {
    if (axis.first < Limits::min() || axis.extent > Limits::max() ||
        axis.first + axis.extent > Limits::max()) {
      access.extents = Scalar::i64;
    }
  }
  std::ranges::sort(access.memory_order, {}, [&](int axis) {
    return std::pair(-axes[static_cast<std::size_t>(axis)].digits.back().stride, axis);
  });
}

}  // namespace

int KernelDraft::take_slots(int count) {
  return std::exchange(kernel_.slot_count, kernel_.slot_count + count);
}

void KernelDraft::restore(Signature signature) {
  signature_ = std::move(signature);
  fields_.clear();
  for (const auto& field : signature_.fields) fields_.emplace(field.get(), fields_.size());
  buffers_.clear();
  for (const auto& bound : signature_.buffers)
    buffers_.emplace(bound.buffer.get(), buffers_.size());
}

int KernelDraft::add_scalars(int count) { return take_slots(count); }

std::vector<Access> KernelDraft::add_array(const std::string& name, const ArrayType& type) {
  const int argument = signature_.arrays.empty() ? 0 : signature_.arrays.back().argument + 1;
  std::vector<Access> accesses;
  for (const ArrayMember& member : type.members) {
    ArrayParameter parameter;
    parameter.name = member.name.empty() ? name : name + "." + member.name;
    parameter.argument = argument;
    parameter.rank = type.rank;
    parameter.element = member.element;
    parameter.element_shape = member.element_shape;
    parameter.packed_stride = type.item_bytes == 0 ? layout::product(member.element_shape)
                                                   : type.item_bytes / byte_size(member.element);
    parameter.slot = take_slots(1 + parameter.rank + parameter.axes());

    // The general form, with every stride in a slot. A variant makes some of them constants.
    ir::Array array;
    array.name = parameter.name;
    array.element = member.element;
    array.slot = parameter.slot;
    array.checked = true;
    array.element_axes = static_cast<int>(member.element_shape.size());
    for (int k = 0; k < parameter.axes(); ++k) {
      ir::Axis& axis = array.axes.emplace_back();
      if (k < type.rank) {
        axis.extent.slot = parameter.extent_slot(k);
      } else {
        axis.extent.value = member.element_shape[static_cast<std::size_t>(k - type.rank)];
      }
      axis.digits.push_back({.stride = {.slot = parameter.stride_slot(k)}});
    }
    parameter.array = kernel_.add_array(std::move(array));

    accesses.push_back(access_to(parameter.array, member.element, member.element_shape, type.rank));
    accesses.back().extents = type.extents;
    signature_.arrays.push_back(std::move(parameter));
  }
  return accesses;
}

Access KernelDraft::add_field(const std::shared_ptr<const Field>& field, const std::string& name) {
  const std::shared_ptr<const Field> whole = field->whole();
  Access access = declare(whole, name);
  if (whole != field) {
    access.element = field->components()[0].element;
    access.element_shape.clear();
    access.components = {Access::Component(access.components[field->first_component()])};
    access.is_one_array = access.components[0].trailing.empty();
    const Field::Component& own = field->components()[0];
    access.presence = add_presence(*own.tree, own.node, own.tree->nodes()[own.node].first);
  }
  return access;
}

const Access& KernelDraft::declare(const std::shared_ptr<const Field>& field,
                                   const std::string& name) {
  if (const auto known = fields_.find(field.get()); known != fields_.end()) {
    return accesses_[known->second];
  }
  field->require_memory();

  const Field::Component& first = field->components()[0];
  const layout::Shape& element_shape = field->element_shape();
  const auto& joined = field->joined();
  const int array =
      joined ? bind_placement(*first.tree, first.buffer, *joined, name, element_shape.size()) : -1;
  Access access =
      access_to(array, first.element, element_shape, static_cast<int>(first.placement.axes.size()));
  describe_axes(first.placement.axes, access);
  if (!joined) {
    access.is_one_array = false;
    access.components.clear();
    for (std::size_t k = 0; k < field->components().size(); ++k) {
      const std::string part = element_shape.empty() ? name : strf("{}.{}", name, k);
      access.components.push_back({bind_component(*field, k, part), {}});
    }
  }
  for (const Access::Component& component : access.components) {
    kernel_.arrays[static_cast<std::size_t>(component.array)].checked = true;
  }
  access.presence = add_presence(*first.tree, first.node, first.tree->nodes()[first.node].first);
  signature_.fields.push_back(field);
  fields_.emplace(field.get(), accesses_.size());
  return accesses_.emplace_back(std::move(access));
}

int KernelDraft::bind_placement(const FieldTree& tree,
                                const std::shared_ptr<runtime::Buffer>& buffer,
                                const layout::Placement& placement, std::string name,
                                std::size_t element_axes) {
  ir::Array array = array_of(placement, std::move(name), element_axes);
  if (placement.level >= 0) array.level = add_level(tree, placement.level);
  return bind(buffer, std::move(array));
}

Access KernelDraft::add_node(const FieldTree& tree, layout::NodeId node) {
  tree.require_memory();
  const layout::Shape shape = tree.nodes().shape(node);
  layout::Shape first = tree.nodes()[node].first;  // Only a field's own node has an offset.
  first.resize(shape.size());
  const int presence = add_presence(tree, node, first);
  std::vector<layout::Axis> axes;
  for (const std::int64_t extent : shape) {
    axes.push_back({first[axes.size()], extent, {{extent, 0}}});
  }
  const int box = kernel_.add_array(array_of({Scalar::i32, 0, 0, axes}, "node", 0));
  Access access = access_to(box, Scalar::i32, {}, static_cast<int>(shape.size()));
  describe_axes(axes, access);
  access.presence = presence;
  return access;
}

Access KernelDraft::add_activity(const FieldTree& tree, layout::NodeId node) {
  tree.require_memory();
  const std::vector<layout::Level>& levels = tree.layout().levels;
  const auto own = std::ranges::find(levels, node, &layout::Level::node);
  const int level = add_level(tree, static_cast<int>(own - levels.begin()));
  const auto [entry, is_new] = activity_.try_emplace({&tree, node});
  if (is_new) {
    ir::Array activity =
        kernel_.arrays[std::size_t(kernel_.levels[static_cast<std::size_t>(level)].cells)];
    activity.name = layout::to_string(tree.nodes()[node]);
    activity.element = Scalar::i32;
    activity.level = level;
    activity.role = ir::Role::activity;
    activity.checked = true;
    entry->second = kernel_.add_array(std::move(activity));
  }
  return access_to(entry->second, Scalar::i32, {}, static_cast<int>(own->extents.size()));
}

int KernelDraft::bind(const std::shared_ptr<runtime::Buffer>& buffer, ir::Array array) {
  const auto [entry, is_new] = buffers_.try_emplace(buffer.get(), signature_.buffers.size());
  if (is_new) signature_.buffers.push_back({buffer, take_slots(1), {}});
  BoundBuffer& bound = signature_.buffers[entry->second];
  array.slot = bound.slot;
  return bound.arrays.emplace_back(kernel_.add_array(std::move(array)));
}

}  // namespace ly::driver
