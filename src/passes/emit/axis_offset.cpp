#include "passes/emit/axis_offset.h"

namespace ly::passes {

using namespace ir;

Value offset_along(Builder& b, const Axis& axis, Value index) {
  const Scalar type = b.type(index).scalar;
  Value rest = b.sub(index, b.integer(type, axis.first));
  Value offset = b.integer(type, 0);
  for (std::size_t level = axis.digits.size(); level-- > 0;) {
    const Digit& digit = axis.digits[level];
    const Value size = b.integer(type, digit.size);
    const Value position = level == 0 ? rest : b.binary(Op::mod, rest, size);
    offset = b.add(offset, b.mul(position, b.quantity(type, digit.stride)));
    if (level != 0) rest = b.binary(Op::floor_div, rest, size);
  }
  return offset;
}

}  // namespace ly::passes
