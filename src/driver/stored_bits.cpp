#include "driver/stored_bits.h"

#include <algorithm>
#include <utility>

#include "support/error.h"

namespace ly::driver {

Access add_stored_bits(KernelDraft& draft, const std::shared_ptr<const Field>& field,
                       std::size_t component, int shift, int count) {
  Access access = draft.add_field(field, "field");
  const int numbers = access.components.at(component).array;
  ir::Array bits = draft.ir().arrays[static_cast<std::size_t>(numbers)];
  LY_ASSERT(!bits.bits.empty());
  bits.element = Scalar::u64;
  bits.bits = {
      {.kind = BitField::Kind::integer, .is_signed = false, .bits = count, .shift = shift}};
  const int array = draft.ir().add_array(std::move(bits));
  for (BoundBuffer& bound : draft.signature().buffers) {
    if (std::ranges::count(bound.arrays, numbers) != 0) bound.arrays.push_back(array);
  }
  access.element = Scalar::u64;
  access.element_shape.clear();
  access.components = {{array, {}}};
  return access;
}

}  // namespace ly::driver
