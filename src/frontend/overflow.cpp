// The tests of debug mode for integer overflow. They compare an operand with limits that cannot
// wrap, so `fold_ranges` removes those of indices, and a constant leaves one comparison.

#include <utility>

#include "frontend/arithmetic.h"
#include "frontend/report.h"

namespace ly::frontend {
namespace {

using ir::Op;
using ir::Value;

struct Limits {
  Value least;
  Value greatest;
};

Limits limits_of(ir::Builder& ir, Scalar type) {
  const Bits top = is_signed_integer(type) ? Bits{1} << (bit_width(type) - 1) : 0;
  return {ir.constant(type, top), ir.integer(type, static_cast<std::int64_t>(top - 1))};
}

Value is_outside(ir::Builder& ir, Value x, Limits limits) {
  const Limits all = limits_of(ir, ir.type(x).scalar);
  const Value below = limits.least == all.least ? ir.boolean(false) : ir.lt(x, limits.least);
  return limits.greatest == all.greatest ? below : ir.bit_or(below, ir.lt(limits.greatest, x));
}

Value product_overflows(ir::Builder& ir, Value a, Value b) {
  const Scalar type = ir.type(a).scalar;
  const auto [least, greatest] = limits_of(ir, type);
  if (ir.kernel().integer(b).value_or(0) > 0) {
    return is_outside(ir, a, {ir.div(least, b), ir.div(greatest, b)});
  }
  if (bit_width(type) < 64) {
    const Scalar wide = integer_type(bit_width(type) < 32 ? 32 : 64, is_signed_integer(type));
    const Value product = ir.mul(ir.cast(wide, a), ir.cast(wide, b));
    return is_outside(ir, product, {ir.cast(wide, least), ir.cast(wide, greatest)});
  }
  const auto by_division = [&] {
    // Dividing by one factor alone would miss -1 times the most negative number.
    const auto loses = [&](Value x, Value y) {
      return ir.bit_and(ir.ne(x, ir.integer(type, 0)), ir.ne(ir.div(ir.mul(a, b), x), y));
    };
    return ir::Values{ir.bit_or(loses(a, b), loses(b, a))};
  };
  const Limits half = limits_of(ir, integer_type(32, is_signed_integer(type)));
  const Limits small{ir.cast(type, half.least), ir.cast(type, half.greatest)};
  const Value is_large = ir.bit_or(is_outside(ir, a, small), is_outside(ir, b, small));
  return ir.if_(
      is_large, by_division, [&] { return ir::Values{ir.boolean(false)}; }, ir::Unlikely)[0];
}

Value overflows(ir::Builder& ir, Binary op, Value a, Value b) {
  const Scalar type = ir.type(a).scalar;
  if ((op == Binary::add || op == Binary::mul) && ir.kernel().integer(a)) std::swap(a, b);
  if (op == Binary::mul) return product_overflows(ir, a, b);
  const auto [least, greatest] = limits_of(ir, type);
  if (op == Binary::lshift) {
    return is_outside(ir, a, {ir.binary(Op::shr, least, b), ir.binary(Op::shr, greatest, b)});
  }
  const Value zero = ir.integer(type, 0);
  const Value positive = is_signed_integer(type) ? ir.max(b, zero) : b;
  const Value negative = is_signed_integer(type) ? ir.min(b, zero) : zero;
  if (op == Binary::add)
    return is_outside(ir, a, {ir.sub(least, negative), ir.sub(greatest, positive)});
  return is_outside(ir, a, {ir.add(least, positive), ir.add(greatest, negative)});
}

}  // namespace

void check_overflow(Emitter& e, Binary op, Value a, Value b) {
  const Scalar type = e.ir().type(a).scalar;
  if (!e.options().debug || !is_integer(type) || type == Scalar::u1) return;
  Report(strf("{} overflow in ", name_of(type)))
      .list(e, {a})
      .text(strf(" {} ", spelling(op)))
      .list(e, {b})
      .print_when(e, overflows(e.ir(), op, a, b));
}

}  // namespace ly::frontend
