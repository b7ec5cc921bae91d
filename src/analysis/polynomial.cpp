#include "analysis/polynomial.h"

#include <algorithm>

namespace ly::analysis {

using namespace ir;

std::optional<std::int64_t> Polynomial::constant() const {
  if (terms_.empty()) return 0;
  if (terms_.size() == 1 && terms_.begin()->first.empty()) return terms_.begin()->second;
  return std::nullopt;
}

void Polynomial::add_term(const Values& factors, std::int64_t coefficient) {
  const auto term = terms_.try_emplace(factors).first;
  term->second += coefficient;
  if (term->second == 0) terms_.erase(term);
}

Polynomial Polynomial::operator+(const Polynomial& other) const {
  Polynomial sum = *this;
  for (const auto& [factors, coefficient] : other.terms_) sum.add_term(factors, coefficient);
  return sum;
}

Polynomial Polynomial::operator*(const Polynomial& other) const {
  constexpr std::int64_t kSaturated = std::int64_t{1} << 56;  // Far beyond any array.
  Polynomial product;
  for (const auto& [left, x] : terms_) {
    for (const auto& [right, y] : other.terms_) {
      Values factors(left.size() + right.size());
      std::ranges::merge(left, right, factors.begin());
      std::int64_t coefficient = 0;
      if (__builtin_mul_overflow(x, y, &coefficient)) {
        coefficient = (x < 0) == (y < 0) ? kSaturated : -kSaturated;
      }
      product.add_term(factors, std::clamp(coefficient, -kSaturated, kSaturated));
    }
  }
  return product;
}

}  // namespace ly::analysis
