#pragma once

// Values with operators, so that formulas read as algebra while they emit IR.

#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

#include "ir/builder.h"

namespace ly::math {

/// Where terms are emitted. Its builder must not be making fast maths.
struct Context {
  ir::Builder& b;
  bool has_fma = true;
  bool rounds_correctly = true;  ///< `/` and `sqrt` do; otherwise they are a few units off.
};

/// A scalar value of any type.
class Term {
 public:
  Term() = default;
  Term(const Context& context, ir::Value value) : context_(&context), value_(value) {}

  const Context& context() const { return *context_; }
  ir::Builder& builder() const { return context_->b; }
  ir::Value value() const { return value_; }
  Scalar type() const { return builder().type(value_).scalar; }
  bool is_f32() const { return type() == Scalar::f32; }

  /// Another value of the same kernel.
  Term term(ir::Value other) const { return {*context_, other}; }
  /// A constant of the same type.
  Term constant(double number) const;
  Term to(Scalar other) const { return term(builder().cast(other, value_)); }
  Term as(Scalar other) const { return term(builder().bitcast(other, value_)); }
  Term as_unsigned() const { return as(integer_type(bit_width(type()), false)); }
  Term as_signed() const { return as(integer_type(bit_width(type()), true)); }

 private:
  const Context* context_ = nullptr;
  ir::Value value_;
};

using Terms = std::vector<Term>;

/// A term, or a number that takes the type of the terms beside it.
class Operand {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Operand(Term term) : kind_(Kind::term), term_(term) {}
  Operand(double real) : kind_(Kind::real), real_(real) {}
  Operand(int integer) : integer_(integer) {}
  Operand(std::uint32_t integer) : integer_(integer) {}
  Operand(std::uint64_t integer) : integer_(static_cast<std::int64_t>(integer)) {}
  // NOLINTEND(google-explicit-constructor)

  /// This operand's term, or `other` if it is a number.
  Term term_or(Term other) const { return kind_ == Kind::term ? term_ : other; }
  Term like(Term model) const;

 private:
  enum class Kind : std::uint8_t { term, real, integer };

  Kind kind_ = Kind::integer;
  Term term_;
  double real_ = 0;
  std::int64_t integer_ = 0;
};

Term apply(ir::Op op, Term x);
/// At least one operand is a term.
Term apply(ir::Op op, const Operand& x, const Operand& y);

inline Term operator-(Term x) { return apply(ir::Op::neg, x); }
inline Term operator~(Term x) { return apply(ir::Op::bit_not, x); }
inline Term operator+(const Operand& x, const Operand& y) { return apply(ir::Op::add, x, y); }
inline Term operator-(const Operand& x, const Operand& y) { return apply(ir::Op::sub, x, y); }
inline Term operator*(const Operand& x, const Operand& y) { return apply(ir::Op::mul, x, y); }
inline Term operator/(const Operand& x, const Operand& y) { return apply(ir::Op::div, x, y); }
inline Term operator&(const Operand& x, const Operand& y) { return apply(ir::Op::bit_and, x, y); }
inline Term operator|(const Operand& x, const Operand& y) { return apply(ir::Op::bit_or, x, y); }
inline Term operator^(const Operand& x, const Operand& y) { return apply(ir::Op::bit_xor, x, y); }
inline Term operator<<(const Operand& x, const Operand& y) { return apply(ir::Op::shl, x, y); }
inline Term operator>>(const Operand& x, const Operand& y) { return apply(ir::Op::shr, x, y); }
inline Term operator<(const Operand& x, const Operand& y) { return apply(ir::Op::lt, x, y); }
inline Term operator>(const Operand& x, const Operand& y) { return apply(ir::Op::lt, y, x); }
inline Term operator<=(const Operand& x, const Operand& y) { return apply(ir::Op::le, x, y); }
inline Term operator>=(const Operand& x, const Operand& y) { return apply(ir::Op::le, y, x); }
inline Term equal(const Operand& x, const Operand& y) { return apply(ir::Op::eq, x, y); }
inline Term differ(const Operand& x, const Operand& y) { return apply(ir::Op::ne, x, y); }

inline Term abs(Term x) { return apply(ir::Op::abs, x); }
inline Term sqrt(Term x) { return apply(ir::Op::sqrt, x); }
inline Term trunc(Term x) { return apply(ir::Op::trunc, x); }
inline Term copysign(const Operand& size, Term sign) { return apply(ir::Op::copysign, size, sign); }
/// True also for -0.
inline Term sign_is_set(Term x) { return x.as_signed() < 0; }

Term select(Term condition, const Operand& if_true, const Operand& if_false);
/// These pass on a NaN in `x`, and are each one instruction on x86.
inline Term at_most(Term x, const Operand& limit) { return select(x > limit, limit, x); }
inline Term at_least(Term x, const Operand& limit) { return select(x < limit, limit, x); }

void swap_if(Term condition, Term& x, Term& y);

/// `x * y + z`, rounded once where the target can.
Term mul_add(const Operand& x, const Operand& y, const Operand& z);

/// The upper half of a float's digits. What is left has no more than half of them in an f32, and
/// one more in an f64.
Term upper_half(Term x);

/// `coefficients[0] + coefficients[1] * x + ...`
Term polynomial(Term x, std::span<const double> coefficients);

/// Of two tables, the one for the type of `x`.
inline std::span<const double> table_for(Term x, std::span<const double> f32,
                                         std::span<const double> f64) {
  return x.is_f32() ? f32 : f64;
}

/// How f32 or f64 is stored.
struct Format {
  explicit Format(Scalar type);

  int fraction_bits;
  int bias;
  double min_normal;
  double max;
  /// The sum of this and a small number is whole, and has the rounded number in its lowest bits.
  double rounder;
};

Terms joined(std::initializer_list<Terms> parts);
ir::Values values_of(const Terms& terms);
Terms terms_of(const Context& context, const ir::Values& values);

}  // namespace ly::math
