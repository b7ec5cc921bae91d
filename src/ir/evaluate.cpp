#include "ir/evaluate.h"

#include <bit>
#include <cmath>
#include <cstdint>

namespace ly::ir {
namespace {

Bits wrap(Scalar type, std::uint64_t value) { return value & (~Bits{0} >> (64 - bit_width(type))); }

std::optional<Bits> convert(Scalar to, Scalar from, Bits bits) {
  if (to == Scalar::u1) return real_value(from, bits) != 0 ? 1 : 0;
  if (from == Scalar::u64 && to == Scalar::f32) {
    return std::bit_cast<std::uint32_t>(static_cast<float>(bits));
  }
  if (is_float(to) && (is_float(from) || from == Scalar::u64)) {
    return bits_of_real(to, real_value(from, bits));
  }
  if (is_integer(from)) return bits_of_integer(to, integer_value(from, bits));
  const double whole = std::trunc(real_value(from, bits));
  const bool is_signed = is_signed_integer(to);
  const double limit = std::ldexp(1.0, bit_width(to) - (is_signed ? 1 : 0));
  if (!(whole >= (is_signed ? -limit : 0.0) && whole < limit)) return std::nullopt;
  if (!is_signed) return static_cast<Bits>(whole);
  return bits_of_integer(to, static_cast<std::int64_t>(whole));
}

Bits quotient(Scalar type, Bits a, Bits b, bool round_down) {
  if (b == 0) return 0;
  if (!is_signed_integer(type)) return a / b;
  const std::int64_t x = integer_value(type, a);
  const std::int64_t y = integer_value(type, b);
  if (y == -1) return 0 - a;
  const bool below = round_down && x % y != 0 && (x < 0) != (y < 0);
  return static_cast<Bits>(x / y - (below ? 1 : 0));
}

std::optional<Bits> evaluate_integer(Op op, Scalar type, Bits a, Bits b) {
  const bool is_signed = is_signed_integer(type);
  const bool less = is_signed ? integer_value(type, a) < integer_value(type, b) : a < b;
  const auto width = static_cast<unsigned>(bit_width(type));
  switch (op) {
    case Op::neg: return 0 - a;
    case Op::abs: return is_signed && integer_value(type, a) < 0 ? 0 - a : a;
    case Op::bit_not: return ~a;
    case Op::popcount: return std::popcount(a);
    case Op::clz: return width - std::bit_width(a);
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul: return a * b;
    case Op::div: return quotient(type, a, b, false);
    case Op::rem: return a - b * quotient(type, a, b, false);
    case Op::floor_div: return quotient(type, a, b, true);
    case Op::mod: return a - b * quotient(type, a, b, true);
    case Op::min: return less ? a : b;
    case Op::max: return less ? b : a;
    case Op::bit_and: return a & b;
    case Op::bit_or: return a | b;
    case Op::bit_xor: return a ^ b;
    case Op::shl: return a << (b % width);
    case Op::shr:
      return is_signed ? static_cast<Bits>(integer_value(type, a) >> (b % width))
                       : a >> (b % width);
    case Op::eq: return a == b;
    case Op::ne: return a != b;
    case Op::lt: return less;
    case Op::le: return less || a == b;
    default: return std::nullopt;
  }
}

// Basic arithmetic in double, rounded again to a narrower type, is still correctly rounded.
std::optional<double> evaluate_real(Op op, double a, double b) {
  switch (op) {
    case Op::neg: return -a;
    case Op::abs: return std::fabs(a);
    case Op::floor: return std::floor(a);
    case Op::ceil: return std::ceil(a);
    case Op::trunc: return std::trunc(a);
    case Op::rint: return std::nearbyint(a);
    case Op::round: return std::round(a);
    case Op::sqrt: return std::sqrt(a);
    case Op::rsqrt: return 1 / std::sqrt(a);
    case Op::sin: return std::sin(a);
    case Op::cos: return std::cos(a);
    case Op::tan: return std::tan(a);
    case Op::asin: return std::asin(a);
    case Op::acos: return std::acos(a);
    case Op::atan: return std::atan(a);
    case Op::sinh: return std::sinh(a);
    case Op::cosh: return std::cosh(a);
    case Op::tanh: return std::tanh(a);
    case Op::asinh: return std::asinh(a);
    case Op::acosh: return std::acosh(a);
    case Op::atanh: return std::atanh(a);
    case Op::exp: return std::exp(a);
    case Op::expm1: return std::expm1(a);
    case Op::log: return std::log(a);
    case Op::log1p: return std::log1p(a);
    case Op::log2: return std::log2(a);
    case Op::log10: return std::log10(a);
    case Op::cbrt: return std::cbrt(a);
    case Op::erf: return std::erf(a);
    case Op::erfc: return std::erfc(a);
    case Op::add: return a + b;
    case Op::sub: return a - b;
    case Op::mul: return a * b;
    case Op::div: return a / b;
    case Op::min: return std::isnan(a) || b < a ? b : a;
    case Op::max: return std::isnan(a) || b > a ? b : a;
    case Op::minimum: return std::isnan(a) || a < b ? a : b;
    case Op::maximum: return std::isnan(a) || a > b ? a : b;
    case Op::fmod: return std::fmod(a, b);
    case Op::copysign: return std::copysign(a, b);
    case Op::atan2: return std::atan2(a, b);
    case Op::hypot: return std::hypot(a, b);
    case Op::pow: return std::pow(a, b);
    case Op::eq: return a == b;
    case Op::ne: return a != b;
    case Op::lt: return a < b;
    case Op::le: return a <= b;
    default: return std::nullopt;
  }
}

Bits fused_multiply_add(Scalar type, std::span<const Bits> args) {
  const double a = real_value(type, args[0]);
  const double b = real_value(type, args[1]);
  const double c = real_value(type, args[2]);
  if (type != Scalar::f32) return bits_of_real(type, std::fma(a, b, c));
  return bits_of_real(
      type, std::fma(static_cast<float>(a), static_cast<float>(b), static_cast<float>(c)));
}

}  // namespace

std::optional<Bits> evaluate(Op op, Scalar result, Scalar operand, std::span<const Bits> args) {
  if (args.empty()) return std::nullopt;
  switch (op) {
    case Op::select: return args[0] != 0 ? args[1] : args[2];
    case Op::cast: return convert(result, operand, args[0]);
    case Op::bitcast: return args[0];
    case Op::fma: return fused_multiply_add(result, args);
    default: break;
  }
  if (is_integer(operand)) {
    const auto value = evaluate_integer(op, operand, args.front(), args.back());
    return value ? std::optional(wrap(result, *value)) : std::nullopt;
  }
  const auto value =
      evaluate_real(op, real_value(operand, args.front()), real_value(operand, args.back()));
  if (!value) return std::nullopt;
  return result == Scalar::u1 ? static_cast<Bits>(*value) : bits_of_real(result, *value);
}

}  // namespace ly::ir
