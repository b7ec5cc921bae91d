#include "ir/fold.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "ir/evaluate.h"
#include "ir/views.h"

namespace ly::ir {
namespace {

/// Whether a NaN comes of numbers, or an infinity by overflow. `check_nan` is to see that happen.
bool is_fault(const Builder& b, const Inst& inst, Bits value) {
  if (!is_float(inst.type.scalar) || inst.op == Op::bitcast) return false;
  const double result = real_value(inst.type.scalar, value);
  return !std::isfinite(result) && std::ranges::none_of(inst.args, [&](Value arg) {
    const double x = real_value(b.type(arg).scalar, static_cast<Bits>(b[arg].imm));
    return std::isnan(x) || (std::isinf(result) && (std::isinf(x) || x == 0));
  });
}

Value fold_constants(Builder& b, const Inst& inst) {
  std::array<Bits, 3> bits{};
  if (inst.args.empty() || inst.args.size() > bits.size()) return {};
  for (std::size_t i = 0; i < inst.args.size(); ++i) {
    if (b[inst.args[i]].op != Op::constant) return {};
    bits[i] = static_cast<Bits>(b[inst.args[i]].imm);
  }
  const auto value = evaluate(inst.op, inst.type.scalar, b.type(inst.args.back()).scalar,
                              std::span(bits).first(inst.args.size()));
  return value && !is_fault(b, inst, *value) ? b.constant(inst.type, *value) : Value{};
}

bool is_complement(const Builder& b, Value x, Value y) {
  return (b[x].op == Op::bit_not && Unary{b[x]}.operand() == y) ||
         (b[y].op == Op::bit_not && Unary{b[y]}.operand() == x);
}

// Later stages then see only not, and, or and xor on u1.
Value fold_boolean_arithmetic(Builder& b, Op op, Value x, Value y) {
  switch (op) {
    case Op::neg:
    case Op::abs:
    case Op::popcount:
    case Op::shl:
    case Op::shr: return x;
    case Op::clz: return b.bit_not(x);
    case Op::add:
    case Op::sub:
    case Op::ne: return b.binary(Op::bit_xor, x, y);
    case Op::mul:
    case Op::min:
    case Op::div:
    case Op::floor_div: return b.bit_and(x, y);
    case Op::max: return b.bit_or(x, y);
    case Op::rem:
    case Op::mod: return b.bit_and(x, b.bit_not(y));
    case Op::eq: return b.binary(Op::bit_xor, x, b.bit_not(y));
    case Op::lt: return b.bit_and(b.bit_not(x), y);
    case Op::le: return b.bit_or(b.bit_not(x), y);
    default: return {};
  }
}

Value fold_equal_operands(Builder& b, const Inst& inst) {
  switch (inst.op) {
    case Op::min:
    case Op::max:
    case Op::bit_and:
    case Op::bit_or: return Binary{inst}.lhs();
    case Op::sub:
    case Op::bit_xor:
    case Op::ne:
    case Op::lt: return b.integer(inst.type, 0);
    case Op::eq:
    case Op::le: return b.integer(inst.type, 1);
    default: return {};
  }
}

Value fold_integer(Builder& b, const Inst& inst) {
  const Value x = Binary{inst}.lhs();
  const Value y = Binary{inst}.rhs();
  const Type type = b.type(x);
  if (x == y) return fold_equal_operands(b, inst);
  if (inst.op == Op::bit_and && is_complement(b, x, y)) return b.integer(type, 0);
  if (inst.op == Op::bit_or && is_complement(b, x, y)) return b.integer(type, -1);
  if (inst.op == Op::sub && b[x].op == Op::add && Binary{b[x]}.lhs() == y) {
    return Binary{b[x]}.rhs();
  }
  if (b[y].op != Op::constant) return {};

  const bool zero = b[y].imm == 0;
  const bool one = b[y].imm == 1;
  const bool ones = static_cast<Bits>(b[y].imm) == bits_of_integer(type.scalar, -1);
  const bool chained = b[x].op == inst.op && b[Binary{b[x]}.rhs()].op == Op::constant;
  if (chained && combine_of(inst.op) != Combine::none) {
    const Binary inner{b[x]};
    return b.binary(inst.op, inner.lhs(), b.binary(inst.op, inner.rhs(), y));
  }
  const bool widened_flag =
      b[x].op == Op::cast && b.type(Unary{b[x]}.operand()).scalar == Scalar::u1;
  switch (inst.op) {
    case Op::add:
    case Op::shl:
    case Op::shr: return zero ? x : Value{};
    case Op::sub: return b.add(x, b.unary(Op::neg, y));
    case Op::mul:
    case Op::div:
    case Op::floor_div: return zero ? y : one ? x : Value{};
    case Op::rem:
    case Op::mod: return one ? b.integer(type, 0) : Value{};
    case Op::bit_and: return zero ? y : ones ? x : Value{};
    case Op::bit_or: return zero ? x : ones ? y : Value{};
    case Op::bit_xor: return zero ? x : ones ? b.bit_not(x) : Value{};
    case Op::ne: return zero && widened_flag ? Unary{b[x]}.operand() : Value{};
    case Op::eq: return zero && widened_flag ? b.bit_not(Unary{b[x]}.operand()) : Value{};
    default: return {};
  }
}

// No rule assumes that an operand is finite: `x * 0` and `x - x` stay.
Value fold_real(Builder& b, const Inst& inst) {
  const Value x = Binary{inst}.lhs();
  const auto constant = b.kernel().real(Binary{inst}.rhs());
  if (!constant) return {};
  const double c = *constant;
  const bool fast = (inst.flags & Fast) != 0;
  switch (inst.op) {
    case Op::add: return c == 0 && (fast || std::signbit(c)) ? x : Value{};
    case Op::sub: return c == 0 && (fast || !std::signbit(c)) ? x : Value{};
    case Op::mul: return c == 1 ? x : c == -1 ? b.unary(Op::neg, x) : Value{};
    case Op::div: {
      // Only 0 and a power of two have an exact reciprocal.
      int exponent = 0;
      const bool is_power = std::fabs(std::frexp(c, &exponent)) == 0.5;
      const int safe_exponent = inst.type.scalar == Scalar::f16 ? 12 : 120;
      if (c == 0 && b[x].op == Op::constant) return {};
      if (c != 0 && !(is_power && std::abs(exponent) <= safe_exponent)) return {};
      const Value reciprocal = b.real(inst.type, 1 / c);
      return b.emit(
          {.op = Op::mul, .type = inst.type, .flags = inst.flags, .args = {x, reciprocal}});
    }
    default: return {};
  }
}

Value fold_select(Builder& b, const Inst& inst) {
  const Value condition = Select{inst}.condition();
  const Value x = Select{inst}.if_true();
  const Value y = Select{inst}.if_false();
  if (b[condition].op == Op::constant) return b[condition].imm != 0 ? x : y;
  if (x == y || b[y].op == Op::undef) return x;
  if (b[x].op == Op::undef) return y;
  if (b[condition].op == Op::bit_not) return b.select(Unary{b[condition]}.operand(), y, x);
  const auto tests_the_same = [&](Value arm) {
    return b[arm].op == Op::select && Select{b[arm]}.condition() == condition;
  };
  if (tests_the_same(x)) return b.select(condition, Select{b[x]}.if_true(), y);
  if (tests_the_same(y)) return b.select(condition, x, Select{b[y]}.if_false());
  if (b[x].op == Op::select && Select{b[x]}.if_false() == y) {
    const Select inner{b[x]};
    const Inst& test = b[inner.condition()];
    if (test.op == Op::bit_and && Binary{test}.other(condition)) return x;
    if (test.type == b.type(condition) && test.type.is_vector()) {
      return b.select(b.bit_and(condition, inner.condition()), inner.if_true(), y);
    }
  }
  if (inst.type != b.type(condition)) return {};
  const Kernel& k = b.kernel();
  if (k.is_integer(y, 0)) return b.bit_and(condition, x);
  if (k.is_integer(x, 1)) return b.bit_or(condition, y);
  if (k.is_integer(x, 0)) return b.bit_and(b.bit_not(condition), y);
  if (k.is_integer(y, 1)) return b.bit_or(b.bit_not(condition), x);
  return {};
}

/// Whether an integer is sums and products of constants and of values widened from `narrow`.
bool is_widened_arithmetic(const Builder& b, Value v, Scalar narrow, int depth) {
  const Inst& inst = b[v];
  if (inst.op == Op::constant) return true;
  if (inst.op == Op::cast) return b.type(Unary{inst}.operand()).scalar == narrow;
  return depth > 0 && (inst.op == Op::add || inst.op == Op::sub || inst.op == Op::mul) &&
         is_widened_arithmetic(b, Binary{inst}.lhs(), narrow, depth - 1) &&
         is_widened_arithmetic(b, Binary{inst}.rhs(), narrow, depth - 1);
}

// Narrowing keeps `x[i + 1]` an affine index when literals are 64 bits wide.
Value fold_cast(Builder& b, Scalar to, Value x) {
  constexpr int kDeepestExpression = 4;
  const Inst& source = b[x];
  const Scalar from = source.type.scalar;
  if (from == to) return x;
  if (to == Scalar::u1) return b.ne(x, b.integer(source.type, 0));
  if (is_float(from) || is_float(to) || bit_width(to) > bit_width(from) ||
      !is_widened_arithmetic(b, x, to, kDeepestExpression)) {
    return {};
  }
  if (source.op == Op::cast) return Unary{source}.operand();
  const Value left = b.cast(to, Binary{source}.lhs());
  return b.binary(source.op, left, b.cast(to, Binary{source}.rhs()));
}

// Narrow comparisons are cheaper, and Mesa 22 gets the wide one wrong.
Value narrow_comparison(Builder& b, const Inst& inst) {
  for (const bool is_first : {true, false}) {
    const Inst& wide = b[is_first ? Binary{inst}.lhs() : Binary{inst}.rhs()];
    const auto limit = b.kernel().integer(is_first ? Binary{inst}.rhs() : Binary{inst}.lhs());
    if (wide.op != Op::cast || wide.type.scalar != Scalar::i64 || !limit) continue;
    const Value narrow = Unary{wide}.operand();
    const Scalar type = b.type(narrow).scalar;
    if (!is_signed_integer(type) || integer_value(type, bits_of_integer(type, *limit)) != *limit) {
      continue;
    }
    const Value other = b.integer(b.type(narrow), *limit);
    return is_first ? b.binary(inst.op, narrow, other) : b.binary(inst.op, other, narrow);
  }
  return {};
}

/// The least float whose square root passes a test that only small ones fail. The roots of floats
/// are rounded, so it may lie beside `limit * limit`.
template <class Real, class Test>
Real least_square(Real limit, const Test& passes) {
  Real square = limit * limit;
  while (passes(std::sqrt(square))) square = std::nextafter(square, Real{0});
  while (!passes(std::sqrt(square))) square = std::nextafter(square, 2 * square);
  return square;
}

// `norm < radius` need not wait for the root, and keeps its outcome for every operand.
Value compare_squares(Builder& b, const Inst& inst) {
  const Binary sides{inst};
  const bool is_first = b[sides.lhs()].op == Op::sqrt;
  const Inst& root = b[is_first ? sides.lhs() : sides.rhs()];
  const double limit = b.kernel().real(is_first ? sides.rhs() : sides.lhs()).value_or(0);
  if (root.op != Op::sqrt || root.type.scalar == Scalar::f16 || !(limit > 1e-15 && limit < 1e15)) {
    return {};
  }
  const bool is_strict = is_first == (inst.op == Op::le);
  const auto is_above = [&](double value) { return is_strict ? value > limit : value >= limit; };
  const Value x = Unary{root}.operand();
  const Value edge = b.real(root.type, root.type.scalar == Scalar::f32
                                           ? least_square(static_cast<float>(limit), is_above)
                                           : least_square(limit, is_above));
  return is_first ? b.bit_and(b.le(b.real(root.type, 0), x), b.lt(x, edge)) : b.le(edge, x);
}

Value fold_across_lanes(Builder& b, const Inst& inst, const Inst& x) {
  if (x.op == Op::undef) return b.undef(inst.type);
  if (x.op == Op::constant) return b.constant(inst.type, static_cast<Bits>(x.imm));
  if (x.op == Op::splat && inst.op != Op::splat) return Unary{x}.operand();
  return {};
}

}  // namespace

bool may_swap_operands(const Inst& inst) {
  // In a tie, the gradient of a float `min` or `max` goes to the second operand.
  const bool is_ordered = is_float(inst.type.scalar) && is_extremum(combine_of(inst.op));
  return has(inst.op, Commutes) && !is_ordered;
}

Value fold(Builder& b, Inst& inst) {
  if (inst.args.empty() || inst.op == Op::active_end) return {};
  if (const Value constant = fold_constants(b, inst)) return constant;
  if (may_swap_operands(inst) && b[Binary{inst}.lhs()].op == Op::constant) {
    std::swap(Binary{inst}.lhs(), Binary{inst}.rhs());
  }
  const Value x = inst.args.front();
  const Type operand = b.type(x);
  switch (inst.op) {
    case Op::select: return fold_select(b, inst);
    case Op::splat:
    case Op::extract:
    case Op::any: return fold_across_lanes(b, inst, b[x]);
    case Op::first_lane: return b[x].op == Op::constant ? b.i32(0) : Value{};
    case Op::cast: return fold_cast(b, inst.type.scalar, x);
    case Op::bitcast:
      if (operand == inst.type) return x;
      return b[x].op == Op::bitcast ? b.bitcast(inst.type.scalar, Unary{b[x]}.operand()) : Value{};
    case Op::lt:
    case Op::le:
      if (const Value narrow = narrow_comparison(b, inst)) return narrow;
      if (const Value squared = compare_squares(b, inst)) return squared;
      break;
    case Op::neg:
    case Op::bit_not:
      if (b[x].op == inst.op) return Unary{b[x]}.operand();
      break;
    default: break;
  }
  if (operand.scalar == Scalar::u1) {
    if (const Value logic = fold_boolean_arithmetic(b, inst.op, x, inst.args.back())) return logic;
  }
  if (inst.args.size() != 2) return {};
  return is_float(operand.scalar) ? fold_real(b, inst) : fold_integer(b, inst);
}

}  // namespace ly::ir
