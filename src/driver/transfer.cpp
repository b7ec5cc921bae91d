#include "driver/transfer.h"

#include <algorithm>
#include <optional>

#include "driver/built_in_kernels.h"
#include "driver/device_transfer.h"
#include "driver/engine.h"
#include "driver/field_claim.h"
#include "driver/invocation.h"
#include "driver/program.h"
#include "runtime/convert.h"
#include "runtime/launch_queue.h"
#include "support/error.h"

namespace ly::driver {
namespace {

/// A part of a field and the matching part of an array, as views of one shape.
struct Pairing {
  runtime::View field;
  runtime::View array;
  std::shared_ptr<runtime::Buffer> buffer;
};

/// Each digit of a blocked axis becomes an axis of both views.
Pairing pair_up(const std::shared_ptr<runtime::Buffer>& buffer, const layout::Placement& placement,
                const runtime::View& array, std::int64_t array_offset) {
  const std::int64_t unit = byte_size(placement.element);
  Pairing pairing{{buffer->data() + placement.offset * unit, placement.element, {}, {}},
                  {array.data + array_offset, array.element, {}, {}},
                  buffer};
  for (std::size_t k = 0; k < placement.axes.size(); ++k) {
    std::int64_t below = placement.axes[k].extent;
    for (const layout::Digit& digit : placement.axes[k].digits) {
      below /= digit.size;
      pairing.field.shape.push_back(digit.size);
      pairing.field.strides.push_back(digit.stride * unit);
      pairing.array.strides.push_back(below * array.strides[k]);
    }
  }
  pairing.array.shape = pairing.field.shape;
  return pairing;
}

std::vector<Pairing> pair_up(const Field& field, const runtime::View& array) {
  field.require_memory();
  layout::Shape shape = field.shape();
  const std::size_t rank = shape.size();
  shape.insert(shape.end(), field.element_shape().begin(), field.element_shape().end());
  LY_ASSERT(shape == array.shape);

  const auto components = field.components();
  if (const auto& joined = field.joined()) {
    return {pair_up(components[0].buffer, *joined, array, 0)};
  }
  std::vector<Pairing> pairings;
  for (const Field::Component& component : components) {
    const layout::Shape index = layout::unflatten(std::ssize(pairings), field.element_shape());
    std::int64_t offset = 0;
    for (std::size_t k = 0; k < index.size(); ++k) offset += index[k] * array.strides[rank + k];
    pairings.push_back(pair_up(component.buffer, component.placement, array, offset));
  }
  return pairings;
}

/// The components that an array gives each element, if they are the same for all.
std::optional<std::vector<Bits>> repeated_element(const Field& field, const runtime::View& array) {
  const std::size_t rank = field.shape().size();
  for (std::size_t k = 0; k < rank; ++k) {
    if (array.shape[k] > 1 && array.strides[k] != 0) return std::nullopt;
  }
  std::vector<Bits> components;
  for (const Field::Component& component : field.components()) {
    const layout::Shape index = layout::unflatten(std::ssize(components), field.element_shape());
    std::byte* given = array.data;
    for (std::size_t k = 0; k < index.size(); ++k) given += index[k] * array.strides[rank + k];
    runtime::convert(
        {reinterpret_cast<std::byte*>(&components.emplace_back()), 0, component.element},
        {given, 0, array.element}, 1);
  }
  return components;
}

/// A small field is not worth a kernel, and is seldom part of a chain.
bool may_join_queue(const Field& field) {
  constexpr std::int64_t kFewestElements = 4096;
  field.require_memory();
  return runtime::has_deferred_launches() && field.program()->engine()->is_fusing() &&
         field.components()[0].buffer->mirror() == nullptr && field.is_plain() &&
         layout::product(field.shape()) >= kFewestElements;
}

}  // namespace

bool may_share_memory(const Field& field, const runtime::View& array) {
  return std::ranges::any_of(field.components(), [&](const Field::Component& component) {
    const runtime::Buffer* buffer = component.buffer.get();
    return buffer != nullptr &&
           runtime::may_overlap(array, {buffer->data(), Scalar::u8, {buffer->bytes()}, {1}});
  });
}

void write_field(const Field& field, const runtime::View& from, runtime::Caller& caller) {
  field.require_memory();
  field.note_write();
  const std::shared_ptr<Engine> engine = field.program()->engine();
  // On a GPU a kernel takes the one element as an argument, so that no array crosses the bus.
  const auto fill_on_device = [&] {
    if (engine->accelerator() == nullptr || layout::product(from.shape) == 0) return false;
    const auto element = repeated_element(field, from);
    if (element) fill_cells(field, *element, caller);
    return element.has_value();
  };
  if (!field.is_plain()) {
    if (!fill_on_device()) transfer_cells(field, Transfer::to_active_cells, from, caller);
    return;
  }
  const FieldClaim claim(field, /*writes=*/true, from);
  const std::vector<Pairing> pairings = pair_up(field, from);
  if (may_share_memory(field, from)) {
    const runtime::Buffer staging(layout::product(from.shape) * byte_size(from.element));
    const runtime::View staged = runtime::packed_view(staging.data(), from.element, from.shape);
    runtime::copy(staged, from, engine->executor(), caller);
    return write_field(field, staged, caller);
  }
  if (write_directly(field, from, caller) || fill_on_device()) return;
  for (const Pairing& p : pairings) {
    const auto [begin, end] = runtime::span_of(p.field);
    p.buffer->fetch(begin, end - begin);
    runtime::copy(p.field, p.array, engine->executor(), caller);
    p.buffer->mark_changed(begin, end - begin);
  }
}

void read_field(const Field& field, const runtime::View& to, runtime::Caller& caller) {
  field.require_memory();
  if (!field.is_plain()) return transfer_cells(field, Transfer::from_active_cells, to, caller);
  const FieldClaim claim(field, /*writes=*/false, to);
  const std::shared_ptr<Engine> engine = field.program()->engine();
  if (read_directly(field, to, caller)) return;
  for (const Pairing& p : pair_up(field, to)) {
    const auto [begin, end] = runtime::span_of(p.field);
    p.buffer->fetch(begin, end - begin);
    runtime::copy(p.array, p.field, engine->executor(), caller);
  }
}

void copy_field(const Field& to, const Field& from, Transfer transfer, runtime::Caller& caller) {
  to.require_memory();
  from.require_memory();
  to.note_write();
  if (layout::product(to.shape()) == 0) return;
  if (transfer != Transfer::added_to_active_cells && copy_directly(to, from)) return;
  const std::optional<runtime::View>& view = from.view();
  if (view && from.element_shape() == to.element_shape() && !may_share_memory(to, *view)) {
    return transfer_cells(to, transfer, *view, caller);
  }
  const Scalar type = from.components()[0].element;
  const runtime::Buffer staging(
      layout::product(from.shape()) * std::ssize(from.components()) * byte_size(type), false,
      to.program()->engine()->accelerator());
  const auto staged_for = [&](const Field& field) {
    layout::Shape shape = field.shape();
    shape.insert(shape.end(), field.element_shape().begin(), field.element_shape().end());
    return runtime::packed_view(staging.data(), type, shape);
  };
  transfer_cells(from, Transfer::from_active_cells, staged_for(from), caller);
  transfer_cells(to, transfer, staged_for(to), caller);
}

bool try_to_defer_copy(const Field& to, const Field& from, runtime::Caller& caller) {
  if (!may_join_queue(to)) return false;
  from.require_memory();
  const std::optional<runtime::View>& view = from.view();
  const auto is_alike = [&](const Field::Component& each) { return each.element == view->element; };
  if (!view || from.element_shape() != to.element_shape() ||
      !std::ranges::all_of(to.components(), is_alike) || may_share_memory(to, *view)) {
    return false;
  }
  bool is_deferred = false;
  transfer_cells(to, Transfer::to_all_cells, *view, caller, -1, [&](Invocation& call) {
    is_deferred = call.try_to_defer(std::array{&to, &from});
  });
  return is_deferred;
}

bool try_to_defer_fill(const Field& field, const runtime::View& from, runtime::Caller& caller) {
  if (!may_join_queue(field)) return false;
  const auto element = repeated_element(field, from);
  bool is_deferred = false;
  const auto defer = [&](Invocation& call) { is_deferred = call.try_to_defer(std::array{&field}); };
  if (element) fill_cells(field, *element, caller, defer);
  return is_deferred;
}

}  // namespace ly::driver
