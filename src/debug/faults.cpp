#include "debug/faults.h"

#include <algorithm>
#include <cmath>

#include "ir/views.h"
#include "support/format.h"

namespace ly::debug {

using namespace ir;

namespace {

bool is_one_of(Op op, std::initializer_list<Op> ops) { return std::ranges::count(ops, op) != 0; }

bool only_has_poles(Op op) {
  return is_one_of(op, {Op::rsqrt, Op::log, Op::log1p, Op::log2, Op::log10, Op::atanh});
}

std::string_view symbol_of(Op op) {
  switch (op) {
    case Op::add: return " + ";
    case Op::sub: return " - ";
    case Op::mul: return " * ";
    case Op::div: return " / ";
    case Op::fmod: return " % ";
    case Op::pow: return " ** ";
    default: return {};
  }
}

}  // namespace

bool can_fault(const Kernel& kernel, const Inst& inst) {
  const Scalar type = inst.type.scalar;
  if (!is_float(type)) return false;
  if (inst.op == Op::cast) {
    const Scalar from = kernel.type(Unary{inst}.operand()).scalar;
    return is_float(from) ? from > type : type == Scalar::f16 && bit_width(from) >= 16;
  }
  return !symbol_of(inst.op).empty() || only_has_poles(inst.op) ||
         is_one_of(inst.op, {Op::fma, Op::sqrt, Op::sin, Op::cos, Op::tan, Op::asin, Op::acos,
                             Op::sinh, Op::cosh, Op::acosh, Op::exp, Op::expm1, Op::hypot});
}

bool passes_on(const Kernel& kernel, const Inst& inst, std::size_t k) {
  if (!is_float(inst.type.scalar)) return false;
  if (inst.op == Op::select) {  // An infinite constant would be mistaken for a fault's.
    return k != 0 && std::ranges::all_of(inst.args, [&](Value arm) {
             return std::isfinite(kernel.real(arm).value_or(0));
           });
  }
  if (is_one_of(inst.op, {Op::div, Op::fmod, Op::copysign})) return k == 0;
  return is_one_of(inst.op, {Op::add, Op::sub, Op::mul, Op::fma, Op::neg, Op::abs, Op::cast,
                             Op::floor, Op::ceil, Op::trunc, Op::rint, Op::sqrt, Op::sin, Op::cos});
}

Value magnitude_bits(Builder& b, Value x) {
  const int width = bit_width(b.type(x).scalar);
  const Scalar bits = integer_type(width, true);
  return b.bit_and(b.bitcast(bits, x), b.constant(bits, ~Bits{0} >> (65 - width)));
}

Value severity(Builder& b, Value x) {
  if (!is_float(b.type(x).scalar)) return b.i32(0);
  if (b.type(x) == Scalar::f16) x = b.cast(Scalar::f32, x);
  const Value bits = magnitude_bits(b, x);
  const Type type = b.type(bits);
  const Value largest = b.constant(type, bits_of_real(b.type(x).scalar, INFINITY) - 1);
  const Value excess = b.max(b.sub(bits, largest), b.integer(type, 0));
  return b.cast(Scalar::i32, b.min(excess, b.integer(type, 2)));
}

Value has_faulted(Builder& b, Op op, ValueSpan operands, Value result) {
  Value excused = severity(b, operands[0]);
  for (const Value operand : operands.subspan(1)) excused = b.max(excused, severity(b, operand));
  if (only_has_poles(op)) excused = b.max(excused, b.i32(1));
  if (op == Op::div || op == Op::pow) {
    const Value pole = operands[op == Op::div ? 1 : 0];
    excused = b.max(excused, b.cast(Scalar::i32, b.eq(pole, b.real(b.type(pole), 0))));
  }
  return b.lt(excused, severity(b, result));
}

std::vector<Message::Piece> spell(const Inst& inst, Scalar shown, const std::string& format) {
  if (const std::string_view symbol = symbol_of(inst.op); !symbol.empty()) {
    return {{"", shown, format}, {std::string(symbol), shown, format}};
  }
  const std::string_view name =
      inst.op == Op::cast ? name_of(inst.type.scalar) : info(inst.op).name;
  std::vector<Message::Piece> pieces(inst.args.size(), {", ", shown, format});
  pieces[0].text = strf("{}(", name);
  pieces.push_back({")"});
  return pieces;
}

}  // namespace ly::debug
