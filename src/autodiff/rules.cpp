#include "autodiff/rules.h"

#include <numbers>

#include "autodiff/prepare.h"
#include "ir/views.h"
#include "support/error.h"

namespace ly::autodiff {

using namespace ir;

bool has_partial(const Inst& inst, std::size_t k) {
  switch (inst.op) {
    case Op::floor:
    case Op::ceil:
    case Op::trunc:
    case Op::rint:
    case Op::round:
    case Op::bitcast: return false;
    case Op::copysign: return k == 0 && !stops_gradient(inst);
    case Op::select: return k != 0;
    default: return has(inst.op, Pure);
  }
}

Values read_by_partial(const Inst& inst, Value result, std::size_t k) {
  switch (inst.op) {
    case Op::neg:
    case Op::add:
    case Op::sub:
    case Op::cast: return {};
    case Op::mul:
    case Op::fma: return k < 2 ? Values{inst.args[1 - k]} : Values{};
    case Op::div: return {k == 0 ? Binary{inst}.rhs() : result};
    case Op::select: return {Select{inst}.condition()};
    default: return {result};  // Which is computed from all operands.
  }
}

Value is_chosen(Builder& b, const Inst& inst, Value result, std::size_t k) {
  if (inst.op == Op::select)
    return k == 1 ? Select{inst}.condition() : b.bit_not(Select{inst}.condition());
  if (!is_extremum(combine_of(inst.op))) return {};
  const Value second_wins = b.eq(result, Binary{inst}.rhs());  // Also in a tie.
  return k == 1 ? second_wins : b.bit_not(second_wins);
}

Value sparing_zero(Builder& b, Value factor, Value product) {
  const Value zero = b.real(b.type(product), 0);
  return b.select(b.bit_and(b.eq(factor, zero), b.ne(product, product)), zero, product);
}

Value times_partial(Builder& b, const Inst& inst, Value result, std::size_t k, Value seed,
                    bool is_differentiated) {
  const Value x = inst.args.front();
  const Value y = inst.args.back();
  const auto number = [&](double value) { return b.real(b.type(seed), value); };
  const auto negated = [&](Value v) { return b.unary(Op::neg, v); };
  const auto is_zero = [&](Value v) { return b.eq(v, number(0)); };
  const auto sign = [&](Value v) {
    return b.select(is_zero(v), number(0), b.binary(Op::copysign, number(1), v));
  };
  // What has no influence gets no derivative, even where the slope is infinite.
  const auto zero_with = [&](Value factor, Value product) {
    return is_differentiated ? sparing_zero(b, factor, product)
                             : b.select(is_zero(factor), number(0), product);
  };
  const auto steep = [&](Value product) { return zero_with(seed, product); };
  const auto arc = [&] {
    return steep(b.div(seed, b.unary(Op::sqrt, b.sub(number(1), b.mul(x, x)))));
  };

  switch (inst.op) {
    case Op::add:
    case Op::cast:
    case Op::select:
    case Op::min:
    case Op::max:
    case Op::minimum:
    case Op::maximum: return seed;
    case Op::neg: return negated(seed);
    case Op::sub: return k == 0 ? seed : negated(seed);
    case Op::mul:
    case Op::fma: return k < 2 ? b.mul(seed, inst.args[1 - k]) : seed;
    case Op::div: return k == 0 ? b.div(seed, y) : negated(b.mul(b.div(seed, y), result));
    case Op::fmod:
      return k == 0 ? seed : b.mul(seed, b.unary(Op::rint, b.div(b.sub(result, x), y)));
    case Op::abs: return b.mul(seed, sign(x));
    case Op::copysign: return b.mul(b.mul(seed, sign(x)), sign(result));
    case Op::sqrt: return steep(b.div(b.mul(seed, number(0.5)), result));
    case Op::rsqrt: return steep(b.mul(b.mul(seed, number(-0.5)), b.div(result, x)));
    case Op::sin: return b.mul(seed, b.unary(Op::cos, x));
    case Op::cos: return negated(b.mul(seed, b.unary(Op::sin, x)));
    case Op::tan: return b.mul(seed, b.add(number(1), b.mul(result, result)));
    case Op::tanh: return b.mul(seed, b.sub(number(1), b.mul(result, result)));
    case Op::asin: return arc();
    case Op::acos: return negated(arc());
    case Op::exp: return b.mul(seed, result);
    case Op::log: return steep(b.div(seed, x));
    case Op::atan: return b.div(seed, b.add(number(1), b.mul(x, x)));
    case Op::sinh: return b.mul(seed, b.unary(Op::cosh, x));
    case Op::cosh: return b.mul(seed, b.unary(Op::sinh, x));
    case Op::asinh: return b.div(seed, b.binary(Op::hypot, x, number(1)));
    case Op::acosh: {
      const Value below = b.unary(Op::sqrt, b.sub(x, number(1)));
      return steep(b.div(seed, b.mul(below, b.unary(Op::sqrt, b.add(x, number(1))))));
    }
    case Op::atanh: {
      const Value below = b.sub(number(1), x);
      return steep(b.div(seed, b.mul(below, b.add(number(1), x))));
    }
    case Op::expm1: return b.mul(seed, b.unary(Op::exp, x));
    case Op::log1p: return steep(b.div(seed, b.add(number(1), x)));
    case Op::log2: return steep(b.div(b.mul(seed, number(std::numbers::log2e)), x));
    case Op::log10: return steep(b.div(b.mul(seed, number(std::numbers::log10e)), x));
    case Op::cbrt: return steep(b.div(seed, b.mul(b.mul(result, result), number(3))));
    case Op::erf:
    case Op::erfc: {
      const double peak = (inst.op == Op::erf ? 2 : -2) * std::numbers::inv_sqrtpi;
      const Value bell = b.unary(Op::exp, negated(b.mul(x, x)));
      return b.mul(b.mul(seed, number(peak)), bell);
    }
    case Op::hypot:  // At the origin it is 0, as that of `abs` is.
      return b.mul(seed, b.div(k == 0 ? x : y, b.select(is_zero(result), number(1), result)));
    case Op::atan2:
      return steep(b.mul(b.div(seed, b.add(b.mul(x, x), b.mul(y, y))), k == 0 ? y : negated(x)));
    case Op::pow: {
      const Value factor = k == 0 ? y : result;
      const Value rest = k == 0 ? b.binary(Op::pow, x, b.sub(y, number(1))) : b.unary(Op::log, x);
      return steep(b.mul(seed, zero_with(factor, b.mul(factor, rest))));
    }
    default: LY_BUG("no derivative of '{}'", info(inst.op).name);
  }
}

}  // namespace ly::autodiff
