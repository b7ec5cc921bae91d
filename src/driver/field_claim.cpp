#include "driver/field_claim.h"

namespace ly::driver {

FieldClaim::FieldClaim(const Field& field, bool writes, const runtime::View& array) {
  add(field, writes);
  const auto [begin, end] = runtime::span_of(array);
  reaches_.push_back({begin, end, !writes});
  take();
}

void FieldClaim::add(const Field& field, bool writes) {
  const runtime::Buffer* last = nullptr;
  for (const Field::Component& component : field.components()) {
    const runtime::Buffer* buffer = component.buffer.get();
    if (buffer == nullptr || buffer == last) continue;
    // Even to read a sparse field is to write lists of its cells.
    reaches_.push_back(
        {buffer->data(), buffer->data() + buffer->bytes(), writes || !field.is_plain()});
    last = buffer;
  }
}

void FieldClaim::await(const Field& field, bool writes) {
  if (runtime::Claim::are_free()) return;
  FieldClaim claim;
  claim.add(field, writes);
  claim.take();
}

}  // namespace ly::driver
