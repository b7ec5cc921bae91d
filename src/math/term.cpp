#include "math/term.h"

#include <cmath>
#include <limits>
#include <utility>

#include "support/error.h"

namespace ly::math {
namespace {

// Horner's rule has the fewest instructions, but each waits for the one before.
constexpr std::size_t kLongestHornerChain = 4;

Term horner(Term x, std::span<const double> coefficients) {
  Term sum = x.constant(coefficients.back());
  for (std::size_t k = coefficients.size() - 1; k-- > 0;) sum = mul_add(sum, x, coefficients[k]);
  return sum;
}

template <class T>
void describe(Format& format) {
  using Limits = std::numeric_limits<T>;
  format.fraction_bits = Limits::digits - 1;
  format.bias = Limits::max_exponent - 1;
  format.min_normal = Limits::min();
  format.max = Limits::max();
  format.rounder = std::ldexp(1.5, format.fraction_bits);
}

}  // namespace

Term Term::constant(double number) const { return term(builder().real(type(), number)); }

Term Operand::like(Term model) const {
  if (kind_ == Kind::term) return term_;
  if (kind_ == Kind::real) return model.constant(real_);
  return model.term(model.builder().integer(model.type(), integer_));
}

Term apply(ir::Op op, Term x) { return x.term(x.builder().unary(op, x.value())); }

Term apply(ir::Op op, const Operand& x, const Operand& y) {
  const Term model = x.term_or(y.term_or({}));
  return model.term(model.builder().binary(op, x.like(model).value(), y.like(model).value()));
}

Term select(Term condition, const Operand& if_true, const Operand& if_false) {
  const Term model = if_true.term_or(if_false.term_or({}));
  return model.term(model.builder().select(condition.value(), if_true.like(model).value(),
                                           if_false.like(model).value()));
}

void swap_if(Term condition, Term& x, Term& y) {
  const Term old_x = std::exchange(x, select(condition, y, x));
  y = select(condition, old_x, y);
}

Term mul_add(const Operand& x, const Operand& y, const Operand& z) {
  const Term model = x.term_or(y.term_or({}));
  if (!model.context().has_fma) return x * y + z;
  return model.term(
      model.builder().fma(x.like(model).value(), y.like(model).value(), z.like(model).value()));
}

Term upper_half(Term x) {
  const unsigned dropped = x.is_f32() ? 12 : 27;
  return (x.as_unsigned() & ~std::uint64_t{0} << dropped).as(x.type());
}

Term polynomial(Term x, std::span<const double> coefficients) {
  if (coefficients.size() <= kLongestHornerChain) return horner(x, coefficients);
  // Two coefficients at a time halve the chain, for the price of one product.
  const Term square = x * x;
  std::size_t k = (coefficients.size() - 1) / 2 * 2;
  Term sum = horner(x, coefficients.subspan(k));
  while (k > 0) {
    k -= 2;
    sum = mul_add(sum, square, horner(x, coefficients.subspan(k, 2)));
  }
  return sum;
}

Format::Format(Scalar type) {
  LY_ASSERT(type == Scalar::f32 || type == Scalar::f64);
  type == Scalar::f32 ? describe<float>(*this) : describe<double>(*this);
}

Terms joined(std::initializer_list<Terms> parts) {
  Terms all;
  for (const Terms& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

ir::Values values_of(const Terms& terms) {
  ir::Values values;
  for (const Term term : terms) values.push_back(term.value());
  return values;
}

Terms terms_of(const Context& context, const ir::Values& values) {
  Terms terms;
  for (const ir::Value value : values) terms.emplace_back(context, value);
  return terms;
}

}  // namespace ly::math
