#pragma once

// The operators of the language. All work entry by entry, and a scalar stands for every entry.

#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "frontend/emitter.h"

namespace ly::frontend {

// X(name, how a message spells it)
// clang-format off
#define LY_UNARY_OPERATORS(X)                                                                      \
  X(neg, "-") X(invert, "~") X(logical_not, "not") X(abs, "abs") X(sqrt, "sqrt") X(rsqrt, "rsqrt") \
  X(exp, "exp") X(log, "log") X(sin, "sin") X(cos, "cos") X(tan, "tan") X(tanh, "tanh")            \
  X(asin, "asin") X(acos, "acos") X(floor, "floor") X(ceil, "ceil") X(round, "round")              \
  X(popcnt, "popcnt") X(clz, "clz") X(atan, "atan") X(sinh, "sinh") X(cosh, "cosh")                \
  X(asinh, "asinh") X(acosh, "acosh") X(atanh, "atanh") X(expm1, "expm1") X(log1p, "log1p")        \
  X(log2, "log2") X(log10, "log10") X(cbrt, "cbrt") X(erf, "erf") X(erfc, "erfc")

#define LY_BINARY_OPERATORS(X)                                                                     \
  X(add, "+") X(sub, "-") X(mul, "*") X(truediv, "/") X(floordiv, "//") X(mod, "%") X(pow, "**")   \
  X(lshift, "<<") X(rshift, ">>") X(bit_and, "&") X(bit_or, "|") X(bit_xor, "^")                   \
  X(eq, "==") X(ne, "!=") X(lt, "<") X(le, "<=") X(gt, ">") X(ge, ">=")                            \
  X(logical_and, "and") X(logical_or, "or") X(min, "min") X(max, "max") X(atan2, "atan2")          \
  X(raw_div, "raw_div") X(raw_mod, "raw_mod") X(bit_shr, "bit_shr") X(hypot, "hypot")
// clang-format on

#define LY_ENUMERATOR(name, spelling) name,
enum class Unary : std::uint8_t { LY_UNARY_OPERATORS(LY_ENUMERATOR) };
enum class Binary : std::uint8_t { LY_BINARY_OPERATORS(LY_ENUMERATOR) };
#undef LY_ENUMERATOR

std::string_view spelling(Unary op);
std::string_view spelling(Binary op);

/// Every entry is `value`.
Tensor filled(Emitter& e, Scalar type, Shape shape, std::int64_t value);
/// Entries in order, converted to `type`. One scalar alone stands for all of them.
Tensor assemble(Emitter& e, Scalar type, Shape shape, std::span<const Tensor> parts);
/// A vector from scalars, or a matrix from its rows. A `type` of `none` asks for their promotion.
Tensor stack(Emitter& e, std::span<const Tensor> parts, Scalar type = Scalar::none);

Tensor cast(Emitter& e, const Tensor& value, Scalar to);
Tensor bit_cast(Emitter& e, const Tensor& value, Scalar to);
Tensor unary(Emitter& e, Unary op, const Tensor& a);
Tensor binary(Emitter& e, Binary op, const Tensor& a, const Tensor& b);
Tensor select(Emitter& e, const Tensor& condition, const Tensor& a, const Tensor& b);
/// The mantissa, from 0.5 up to 1 in magnitude, and the i32 exponent.
std::pair<Tensor, Tensor> frexp(Emitter& e, const Tensor& value);

/// The shape of a result. `what` names the operator, for the error when they do not agree.
Shape broadcast(std::string_view what, Shape a, Shape b);
/// An integer scalar as a u1. `what` names the construct that tests it.
ir::Value truth(Emitter& e, std::string_view what, const Tensor& condition);

/// In debug mode, prints a notice if `a op b` does not fit its integer type.
void check_overflow(Emitter& e, Binary op, ir::Value a, ir::Value b);

}  // namespace ly::frontend
