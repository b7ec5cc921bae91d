#include "analysis/alignment.h"

#include <algorithm>
#include <bit>

namespace ly::analysis {
namespace {

using ir::Op;

constexpr std::int64_t kWidestAccess = 16;

/// A power of two, up to `kWidestAccess`, that an offset into `array` is certain to be a multiple
/// of.
std::int64_t known_factor(const ir::Kernel& kernel, const ir::Array& array, ir::Value v,
                          int depth = 0) {
  constexpr int kDeepestExpression = 8;
  const ir::Inst& inst = kernel[v];
  if (const auto constant = kernel.integer(v)) {
    return std::int64_t{1} << std::countr_zero(static_cast<Bits>(*constant | kWidestAccess));
  }
  if (depth == kDeepestExpression || !is_integer(inst.type.scalar)) return 1;
  const auto of = [&](std::size_t i) {
    return known_factor(kernel, array, inst.args[i], depth + 1);
  };
  const auto is_stride = [&](const ir::Axis& axis) {
    return axis.digits[0].stride.slot == inst.imm;
  };
  switch (inst.op) {
    case Op::arg:
      if (!array.aligned || std::ranges::none_of(array.axes, is_stride)) return 1;
      return kWidestAccess / byte_size(array.element);
    case Op::add:
    case Op::sub: return std::min(of(0), of(1));
    case Op::mul: return std::min(of(0) * of(1), kWidestAccess);
    case Op::cast: return inst.type == Scalar::u1 ? 1 : of(0);
    default: return 1;
  }
}

}  // namespace

unsigned aligned_run(const ir::Kernel& kernel, const ir::Inst& access, std::int64_t first) {
  const ir::Array& array = kernel.array_of(access);
  if (!array.padded && !array.aligned) return 1;
  const std::int64_t count =
      access.op == Op::read ? std::ssize(access.results) : std::ssize(access.args) - 2;
  const std::int64_t start = array.offset + kernel.integer(access.args[1]).value_or(0) + first;
  std::int64_t length = std::min({known_factor(kernel, array, access.args[0]),
                                  kWidestAccess / byte_size(array.element), std::int64_t{4}});
  while (start % length != 0 || first + length > count) length /= 2;
  return static_cast<unsigned>(length);
}

}  // namespace ly::analysis
