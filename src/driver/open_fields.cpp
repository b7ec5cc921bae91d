#include "driver/open_fields.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "driver/field.h"

namespace ly::driver {
namespace {

bool lie_alike(const layout::Placement& a, const layout::Placement& b) {
  return a.element == b.element && a.offset == b.offset && a.axes == b.axes &&
         a.axis_set == b.axis_set && a.block_stride == b.block_stride;
}

/// Fills an empty place. Says whether it now holds `value`.
template <class Pointer>
bool put(Pointer& place, const Pointer& value) {
  if (!place) place = value;
  return place == value && value != nullptr;
}

}  // namespace

OpenFields::OpenFields(Signature& signature, std::span<const Field* const> open,
                       std::span<const Field* const> kept) {
  std::unordered_map<const void*, std::size_t> numbers;
  for (std::size_t k = 0; const auto& field : signature.fields) numbers[field.get()] = k++;
  for (std::size_t k = 0; const auto& bound : signature.buffers) numbers[bound.buffer.get()] = k++;
  for (std::size_t given = 0; given < open.size(); ++given) {
    const std::shared_ptr<const Field> whole = open[given]->whole();
    const auto number = numbers.find(whole.get());
    if (number == numbers.end()) continue;
    whole->require_memory();
    Place place{given,          number->second,         open[given]->first_component(),
                whole->shape(), whole->element_shape(), {}};
    for (const Field::Component& component : whole->components()) {
      place.components.push_back({component.placement, numbers.at(component.buffer.get())});
    }
    places_.push_back(std::move(place));
  }

  // A part's other components, which the signature has too, may not be plain.
  std::unordered_set<const Field*> staying;
  for (const Field* field : kept) staying.insert(field->whole().get());
  for (const Place& place : places_) {
    auto& field = signature.fields[place.field];
    if (!field || staying.contains(field.get()) || !field->is_plain()) continue;
    field.reset();
  }
  std::unordered_set<const runtime::Buffer*> needed;
  for (const auto& field : signature.fields) {
    if (!field) continue;
    for (const Field::Component& each : field->components()) needed.insert(each.buffer.get());
  }
  for (const Place& place : places_) {
    for (const Component& component : place.components) {
      auto& buffer = signature.buffers[component.buffer].buffer;
      if (!needed.contains(buffer.get())) buffer.reset();
    }
  }
}

bool OpenFields::fill(const Place& place, const Field& field, Signature& signature) {
  const std::shared_ptr<const Field> whole = field.whole();
  auto& held = signature.fields[place.field];
  if (field.first_component() != place.first_component) return false;
  if (held) return held == whole;
  held = whole;
  const auto fits = [&](const Component& wanted, const Field::Component& given) {
    return lie_alike(wanted.placement, given.placement) &&
           put(signature.buffers[wanted.buffer].buffer, given.buffer);
  };
  return whole->is_plain() && whole->element_shape() == place.element_shape &&
         whole->shape() == place.shape &&
         std::ranges::equal(place.components, whole->components(), fits);
}

std::optional<Signature> OpenFields::fill(Signature signature,
                                          std::span<const Field* const> fields) const {
  for (const Place& place : places_) {
    if (!fill(place, *fields[place.given], signature)) return std::nullopt;
  }
  // The code takes it for granted that two of these are never one.
  std::unordered_set<const void*> distinct;
  for (const auto& field : signature.fields) distinct.insert(field.get());
  for (const auto& bound : signature.buffers) distinct.insert(bound.buffer.get());
  if (distinct.size() != signature.fields.size() + signature.buffers.size()) return std::nullopt;
  return signature;
}

}  // namespace ly::driver
