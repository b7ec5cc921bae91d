#include "ir/kernel.h"

#include <utility>

namespace ly::ir {

std::optional<std::int64_t> Kernel::integer(Value v) const {
  const Inst& inst = (*this)[v];
  if (inst.op != Op::constant || !ly::is_integer(inst.type.scalar)) return std::nullopt;
  return integer_value(inst.type.scalar, static_cast<Bits>(inst.imm));
}

std::optional<double> Kernel::real(Value v) const {
  const Inst& inst = (*this)[v];
  if (inst.op != Op::constant || !is_float(inst.type.scalar)) return std::nullopt;
  return real_value(inst.type.scalar, static_cast<Bits>(inst.imm));
}

int Kernel::add_array(Array array) {
  arrays.push_back(std::move(array));
  return static_cast<int>(arrays.size()) - 1;
}

int Kernel::add_scratch_array(std::string array_name, Scalar element, std::int64_t count) {
  Array array;
  array.name = std::move(array_name);
  array.element = element;
  array.slot = kScratchSlot;
  array.offset = scratch_bytes / byte_size(element);
  array.axes = {Axis{0, {count}, {Digit{count, {1}}}}};
  scratch_bytes += (count * byte_size(element) + 7) / 8 * 8;
  return add_array(std::move(array));
}

}  // namespace ly::ir
