#include "frontend/arithmetic.h"

#include <array>
#include <cmath>

#include "frontend/report.h"

namespace ly::frontend {
namespace {

using ir::Op;
using ir::Value;

/// Beyond this, a whole float exponent is more accurate through `pow` than through products.
constexpr double kLargestProductPower = 32;

void require_integer(std::string_view what, const Tensor& operand) {
  if (is_integer(operand.type)) return;
  const bool is_logical = what == "and" || what == "or" || what == "not";
  const char* repair = is_logical ? "compare it, as in 'x != 0'" : "cast it, as in 'int(x)'";
  if (what == "^") repair = "a power is written 'x ** 2'; for bits, cast it, as in 'int(x)'";
  if (what == "&" || what == "|") {
    repair = "join conditions with 'and' or 'or'; for bits, cast it, as in 'int(x)'";
  }
  reject(ErrorKind::type, "'{}' needs integers, but got {}; {}", what, describe(operand), repair);
}

void require_float(std::string_view what, const Tensor& operand) {
  if (is_float(operand.type)) return;
  reject(ErrorKind::type, "'{}' needs floats, but got {}; cast it, as in 'float(x)'", what,
         describe(operand));
}

Scalar real_type(Emitter& e, Scalar type) { return is_float(type) ? type : e.options().default_fp; }

Tensor apply(Emitter& e, Op op, const Tensor& a) {
  return tabulate(a.type, a.shape, [&](int k) { return e.ir().unary(op, a[k]); });
}

void check_divisor(Emitter& e, Binary op, Value a, Value b) {
  ir::Builder& ir = e.ir();
  const Value is_zero = ir.eq(b, ir.integer(ir.type(b), 0));
  if (!e.begin_check(is_zero)) return;
  Report("integer division by zero in ")
      .list(e, {a})
      .text(strf(" {} 0", spelling(op)))
      .fail_when(e, is_zero);
}

/// Whether a remainder with the sign of the dividend is on the wrong side of 0 for Python.
Value opposes(ir::Builder& ir, Value remainder, Value divisor) {
  const ir::Type type = ir.type(divisor);
  return ir.lt(ir.mul(remainder, ir.binary(Op::copysign, ir.real(type, 1), divisor)),
               ir.real(type, 0));
}

Value real_mod(ir::Builder& ir, Value a, Value b) {
  const Scalar type = ir.type(a).scalar;
  const Value remainder = ir.binary(Op::fmod, a, b);
  // A tiny negative number would round to the divisor itself, one past the end of a periodic box.
  const Value below_one = ir.constant(type, bits_of_real(type, 1) - 1);
  const Value wrapped = ir.add(remainder, b);
  const Value inside = ir.select(ir.eq(wrapped, b), ir.mul(b, below_one), wrapped);
  return ir.binary(Op::copysign, ir.select(opposes(ir, remainder, b), inside, remainder), b);
}

/// The quotient that goes with `real_mod`. Flooring a rounded one would make `1 // 0.1` 10.
Value real_floor_div(ir::Builder& ir, Value a, Value b) {
  const Scalar type = ir.type(a).scalar;
  if (type == Scalar::f16) {
    const Value dividend = ir.cast(Scalar::f32, a);
    return ir.cast(type, real_floor_div(ir, dividend, ir.cast(Scalar::f32, b)));
  }
  const Value remainder = ir.binary(Op::fmod, a, b);
  const Value truncated = ir.unary(Op::rint, ir.div(ir.sub(a, remainder), b));
  const Value floored = ir.sub(truncated, ir.cast(type, opposes(ir, remainder, b)));
  // Dividing by 0 is multiplying by its reciprocal, which can leave a loop.
  const Value by_zero = ir.unary(Op::floor, ir.mul(a, ir.div(ir.real(type, 1), b)));
  return ir.select(ir.eq(b, ir.real(type, 0)), by_zero, ir.unary(Op::floor, floored));
}

Value divide(Emitter& e, Binary op, Value a, Value b) {
  ir::Builder& ir = e.ir();
  const bool rounds_down = op == Binary::floordiv || op == Binary::mod;
  const bool wants_remainder = op == Binary::mod || op == Binary::raw_mod;
  if (is_integer(ir.type(a).scalar)) {
    check_divisor(e, op, a, b);
    if (rounds_down) return ir.binary(wants_remainder ? Op::mod : Op::floor_div, a, b);
    return ir.binary(wants_remainder ? Op::rem : Op::div, a, b);
  }
  if (!rounds_down) return ir.binary(wants_remainder ? Op::fmod : Op::div, a, b);
  const StrictMath strict(e);
  return wants_remainder ? real_mod(ir, a, b) : real_floor_div(ir, a, b);
}

Value shift(Emitter& e, Binary op, Value a, Value count) {
  ir::Builder& ir = e.ir();
  const Scalar type = ir.type(a).scalar;
  if (e.options().debug) {
    const Value wide = ir.cast(Scalar::u64, count);
    Report(strf("a shift of {} by ", name_of(type)))
        .list(e, {count})
        .text(" bits is out of range")
        .fail_when(e, ir.lt(ir.integer(Scalar::u64, bit_width(type)), wide));
  }
  count = ir.cast(type, count);
  if (op == Binary::lshift) {
    check_overflow(e, op, a, count);
    return ir.binary(Op::shl, a, count);
  }
  if (op == Binary::rshift || !is_signed_integer(type)) return ir.binary(Op::shr, a, count);
  const Scalar bits = integer_type(bit_width(type), false);
  return ir.cast(type, ir.binary(Op::shr, ir.cast(bits, a), ir.cast(bits, count)));
}

Value constant_power(ir::Builder& ir, Value base, std::int64_t exponent) {
  const Value one = ir.integer(ir.type(base), 1);
  const auto bits = static_cast<std::uint64_t>(exponent);
  Value product;
  for (std::uint64_t rest = exponent < 0 ? -bits : bits; rest != 0; rest >>= 1U) {
    if ((rest & 1U) != 0) product = product ? ir.mul(product, base) : base;
    if (rest > 1) base = ir.mul(base, base);
  }
  if (!product) return one;
  return exponent < 0 ? ir.div(one, product) : product;
}

Value integer_power(Emitter& e, Value base, Value exponent) {
  ir::Builder& ir = e.ir();
  const ir::Type type = ir.type(base);
  if (const auto known = e.kernel().integer(exponent)) {
    if (*known < 0 && is_integer(type.scalar)) {
      reject(ErrorKind::runtime, "an integer has no power {}; make the base a float", *known);
    }
    return constant_power(ir, base, *known);
  }
  const Value negative = ir.lt(exponent, ir.integer(ir.type(exponent), 0));
  if (is_integer(type.scalar)) {
    Report("an integer has no power ").list(e, {exponent}).fail_when(e, negative);
  }
  const Scalar bits = bit_width(ir.type(exponent).scalar) == 64 ? Scalar::u64 : Scalar::u32;
  const Value magnitude =
      ir.select(negative, ir.unary(Op::neg, ir.cast(bits, exponent)), ir.cast(bits, exponent));
  const Value one = ir.integer(type, 1);

  const ir::Values carried = ir.open({type, type, bits});
  const Value odd = ir.cast(Scalar::u1, ir.bit_and(carried[2], ir.integer(bits, 1)));
  const Value rest = ir.binary(Op::shr, carried[2], ir.integer(bits, 1));
  ir::Block body = ir.close({ir.cast(Scalar::u1, rest),
                             ir.select(odd, ir.mul(carried[0], carried[1]), carried[0]),
                             ir.mul(carried[1], carried[1]), rest});
  const Value product = ir.while_({one, base, magnitude}, std::move(body))[0];
  return is_float(type.scalar) ? ir.select(negative, ir.div(one, product), product) : product;
}

Value real_power(Emitter& e, Value base, Value exponent) {
  if (const auto known = e.kernel().real(exponent)) {
    if (*known == 0.5) return e.ir().unary(Op::sqrt, base);
    if (*known == std::trunc(*known) && std::abs(*known) <= kLargestProductPower) {
      return constant_power(e.ir(), base, static_cast<std::int64_t>(*known));
    }
  }
  return e.ir().binary(Op::pow, base, exponent);
}

Value logical(Emitter& e, Binary op, Value a, Value b, bool of_scalars) {
  ir::Builder& ir = e.ir();
  const Scalar type = ir.type(a).scalar;
  const Op bitwise = op == Binary::logical_and ? Op::bit_and : Op::bit_or;
  if (type == Scalar::u1 || !e.options().short_circuit) return ir.binary(bitwise, a, b);
  const Value first = ir.cast(Scalar::u1, a);
  if (!of_scalars) return ir.cast(type, ir.binary(bitwise, first, ir.cast(Scalar::u1, b)));
  return op == Binary::logical_and ? ir.select(first, b, a) : ir.select(first, a, b);
}

Value wrapping(Emitter& e, Binary op, Op instruction, Value a, Value b) {
  check_overflow(e, op, a, b);
  return e.ir().binary(instruction, a, b);
}

/// The operators whose operands have one type.
Value promoted(Emitter& e, Binary op, Value a, Value b, bool of_scalars) {
  ir::Builder& ir = e.ir();
  switch (op) {
    case Binary::add: return wrapping(e, op, Op::add, a, b);
    case Binary::sub: return wrapping(e, op, Op::sub, a, b);
    case Binary::mul: return wrapping(e, op, Op::mul, a, b);
    case Binary::truediv: return ir.div(a, b);
    case Binary::floordiv:
    case Binary::mod:
    case Binary::raw_div:
    case Binary::raw_mod: return divide(e, op, a, b);
    case Binary::pow: return real_power(e, a, b);
    case Binary::bit_and: return ir.bit_and(a, b);
    case Binary::bit_or: return ir.bit_or(a, b);
    case Binary::bit_xor: return ir.binary(Op::bit_xor, a, b);
    case Binary::eq: return ir.eq(a, b);
    case Binary::ne: return ir.ne(a, b);
    case Binary::lt: return ir.lt(a, b);
    case Binary::le: return ir.le(a, b);
    case Binary::gt: return ir.lt(b, a);
    case Binary::ge: return ir.le(b, a);
    case Binary::logical_and:
    case Binary::logical_or: return logical(e, op, a, b, of_scalars);
    case Binary::min: return ir.min(a, b);
    case Binary::max: return ir.max(a, b);
    case Binary::atan2: return ir.binary(Op::atan2, a, b);
    case Binary::hypot: return ir.binary(Op::hypot, a, b);
    default: LY_BUG("'{}' does not promote its operands", spelling(op));
  }
}

bool is_shift(Binary op) {
  return op == Binary::lshift || op == Binary::rshift || op == Binary::bit_shr;
}

bool takes_only_integers(Binary op) {
  return is_shift(op) || op == Binary::bit_and || op == Binary::bit_or || op == Binary::bit_xor ||
         op == Binary::logical_and || op == Binary::logical_or;
}

}  // namespace

#define LY_SPELLING(name, spelling) spelling,
std::string_view spelling(Unary op) {
  return std::array{LY_UNARY_OPERATORS(LY_SPELLING)}.at(static_cast<std::size_t>(op));
}

std::string_view spelling(Binary op) {
  return std::array{LY_BINARY_OPERATORS(LY_SPELLING)}.at(static_cast<std::size_t>(op));
}
#undef LY_SPELLING

Tensor filled(Emitter& e, Scalar type, Shape shape, std::int64_t value) {
  return tabulate(type, shape, [&](int) { return e.ir().integer(type, value); });
}

Tensor assemble(Emitter& e, Scalar type, Shape shape, std::span<const Tensor> parts) {
  if (parts.size() == 1 && parts[0].is_scalar()) {
    return tabulate(type, shape, [&](int) { return e.ir().cast(type, parts[0][0]); });
  }
  Tensor result{type, shape};
  for (const Tensor& part : parts) {
    for (const Value entry : part.entries) result.entries.push_back(e.ir().cast(type, entry));
  }
  if (std::ssize(result.entries) != shape.size()) {
    reject(ErrorKind::compilation, "{} cannot be made of {} entries", describe(shape),
           result.entries.size());
  }
  return result;
}

Tensor stack(Emitter& e, std::span<const Tensor> parts, Scalar type) {
  const auto count = static_cast<int>(parts.size());
  if (count == 0) return {type == Scalar::none ? e.options().default_ip : type, Shape::vector(0)};
  const Shape inner = parts[0].shape;
  if (inner.rank == 2) reject(ErrorKind::type, "a vector or a matrix cannot hold matrices");
  Scalar common = parts[0].type;
  for (const Tensor& part : parts) {
    if (part.shape != inner) {
      reject(ErrorKind::type, "one list holds both {} and {}, so it is no vector or matrix",
             describe(inner), describe(part.shape));
    }
    common = promote(common, part.type);
  }
  const Shape shape = inner.rank == 0 ? Shape::vector(count) : Shape::matrix(count, inner.rows);
  return assemble(e, type == Scalar::none ? common : type, shape, parts);
}

Tensor cast(Emitter& e, const Tensor& value, Scalar to) {
  return tabulate(to, value.shape, [&](int k) { return e.ir().cast(to, value[k]); });
}

Tensor bit_cast(Emitter& e, const Tensor& value, Scalar to) {
  if (bit_width(to) != bit_width(value.type)) {
    reject(ErrorKind::type, "bit_cast needs types of one size, but {} has {} bits and {} has {}",
           name_of(value.type), bit_width(value.type), name_of(to), bit_width(to));
  }
  return tabulate(to, value.shape, [&](int k) { return e.ir().bitcast(to, value[k]); });
}

Tensor unary(Emitter& e, Unary op, const Tensor& a) {
  const auto on_integers = [&](Op instruction) {
    require_integer(spelling(op), a);
    return apply(e, instruction, a);
  };
  const auto on_floats = [&](Op instruction) {
    require_float(spelling(op), a);
    return apply(e, instruction, a);
  };
  const auto as_floats = [&](Op instruction) {
    return apply(e, instruction, cast(e, a, real_type(e, a.type)));
  };
  switch (op) {
    case Unary::neg: return apply(e, Op::neg, a);
    case Unary::abs: return apply(e, Op::abs, a);
    case Unary::invert: return on_integers(Op::bit_not);
    case Unary::popcnt: return on_integers(Op::popcount);
    case Unary::clz: return on_integers(Op::clz);
    case Unary::logical_not:
      require_integer(spelling(op), a);
      return apply(e, Op::bit_not, cast(e, a, Scalar::u1));
    case Unary::sqrt: return as_floats(Op::sqrt);
    case Unary::rsqrt: return as_floats(Op::rsqrt);
    case Unary::exp: return as_floats(Op::exp);
    case Unary::log: return as_floats(Op::log);
    case Unary::expm1: return as_floats(Op::expm1);
    case Unary::log1p: return as_floats(Op::log1p);
    case Unary::log2: return as_floats(Op::log2);
    case Unary::log10: return as_floats(Op::log10);
    case Unary::cbrt: return as_floats(Op::cbrt);
    case Unary::atan: return as_floats(Op::atan);
    case Unary::sinh: return as_floats(Op::sinh);
    case Unary::cosh: return as_floats(Op::cosh);
    case Unary::asinh: return as_floats(Op::asinh);
    case Unary::acosh: return as_floats(Op::acosh);
    case Unary::atanh: return as_floats(Op::atanh);
    case Unary::erf: return as_floats(Op::erf);
    case Unary::erfc: return as_floats(Op::erfc);
    case Unary::sin: return on_floats(Op::sin);
    case Unary::cos: return on_floats(Op::cos);
    case Unary::tan: return on_floats(Op::tan);
    case Unary::tanh: return on_floats(Op::tanh);
    case Unary::asin: return on_floats(Op::asin);
    case Unary::acos: return on_floats(Op::acos);
    case Unary::floor: return on_floats(Op::floor);
    case Unary::ceil: return on_floats(Op::ceil);
    case Unary::round: return on_floats(Op::round);
  }
  LY_BUG("unknown unary operator");
}

Tensor binary(Emitter& e, Binary op, const Tensor& a, const Tensor& b) {
  ir::Builder& ir = e.ir();
  const Shape shape = broadcast(spelling(op), a.shape, b.shape);
  if (takes_only_integers(op)) {
    require_integer(spelling(op), a);
    require_integer(spelling(op), b);
  }
  if (is_shift(op)) return tabulate(a.type, shape, [&](int k) { return shift(e, op, a[k], b[k]); });
  if (op == Binary::pow && is_integer(b.type)) {
    return tabulate(a.type, shape, [&](int k) { return integer_power(e, a[k], b[k]); });
  }
  const bool is_real = op == Binary::truediv || op == Binary::atan2 || op == Binary::hypot;
  const Scalar left = is_real ? real_type(e, a.type) : a.type;
  const Scalar right = is_real ? real_type(e, b.type) : b.type;
  const Scalar common = promote(left, right);
  const bool compares = op >= Binary::eq && op <= Binary::ge;
  return tabulate(compares ? Scalar::u1 : common, shape, [&](int k) {
    const Value x = ir.cast(common, a[k]);
    const Value y = ir.cast(common, b[k]);
    return promoted(e, op, x, y, shape.rank == 0);
  });
}

Tensor select(Emitter& e, const Tensor& condition, const Tensor& a, const Tensor& b) {
  require_integer("select", condition);
  const Shape shape = broadcast("select", condition.shape, broadcast("select", a.shape, b.shape));
  const Scalar type = promote(a.type, b.type);
  ir::Builder& ir = e.ir();
  return tabulate(type, shape, [&](int k) {
    const Value chosen = ir.cast(Scalar::u1, condition[k]);
    const Value x = ir.cast(type, a[k]);
    return ir.select(chosen, x, ir.cast(type, b[k]));
  });
}

std::pair<Tensor, Tensor> frexp(Emitter& e, const Tensor& value) {
  require_float("frexp", value);
  if (value.type == Scalar::f16) {
    const auto [mantissa, exponent] = frexp(e, cast(e, value, Scalar::f32));
    return {cast(e, mantissa, Scalar::f16), exponent};
  }
  ir::Builder& ir = e.ir();
  const StrictMath strict(e);
  const Scalar bits = integer_type(bit_width(value.type), true);
  const int fraction_bits = value.type == Scalar::f32 ? 23 : 52;
  const std::int64_t all_ones = value.type == Scalar::f32 ? 0xFF : 0x7FF;
  const std::int64_t half = all_ones / 2 - 1;  // The exponent field of 0.5.
  const auto number = [&](std::int64_t n) { return ir.integer(bits, n); };
  const auto field_of = [&](Value x) {
    const Value shifted = ir.binary(Op::shr, ir.bitcast(bits, x), number(fraction_bits));
    return ir.bit_and(shifted, number(all_ones));
  };

  Tensor mantissa{value.type, value.shape};
  Tensor exponent{Scalar::i32, value.shape};
  for (const Value x : value.entries) {
    const Value is_tiny = ir.eq(field_of(x), number(0));
    const Value scale = ir.real(value.type, std::ldexp(1.0, fraction_bits));
    const Value normal = ir.select(is_tiny, ir.mul(x, scale), x);
    const Value field = field_of(normal);
    const Value is_nonzero = ir.ne(field, number(0));
    const Value is_regular = ir.bit_and(is_nonzero, ir.ne(field, number(all_ones)));
    // Exact products, through which a derivative can pass. The first lies between 2 and 4.
    const Value inverse =
        ir.binary(Op::shl, ir.sub(number(all_ones), field), number(fraction_bits));
    const Value scaled =
        ir.mul(ir.mul(normal, ir.bitcast(value.type, inverse)), ir.real(value.type, 0.25));
    const Value bias = ir.select(is_tiny, number(half + fraction_bits), number(half));
    mantissa.entries.push_back(ir.select(is_regular, scaled, x));
    exponent.entries.push_back(
        ir.cast(Scalar::i32, ir.select(is_regular, ir.sub(field, bias), number(0))));
  }
  return {mantissa, exponent};
}

Shape broadcast(std::string_view what, Shape a, Shape b) {
  if (a == b || b.rank == 0) return a;
  if (a.rank == 0) return b;
  reject(ErrorKind::type, "'{}' needs operands of one shape, or a scalar, but got {} and {}{}",
         what, describe(a), describe(b),
         what == "*" && a.rank + b.rank > 2 ? "; for the matrix product, write '@'" : "");
}

Value truth(Emitter& e, std::string_view what, const Tensor& condition) {
  if (!condition.is_scalar()) {
    reject(ErrorKind::type, "'{}' needs a scalar condition, but got {}; use .any() or .all()", what,
           describe(condition));
  }
  if (!is_integer(condition.type)) {
    reject(ErrorKind::type,
           "'{}' needs an integer condition, but got {}; compare it, as in 'x != 0'", what,
           describe(condition));
  }
  return e.ir().cast(Scalar::u1, condition[0]);
}

}  // namespace ly::frontend
