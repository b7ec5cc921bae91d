#include "analysis/polynomial.h"

#include <algorithm>

namespace ly::analysis {

using namespace ir;

namespace {

// Larger coefficients belong to hashes, which do overflow.
constexpr std::int64_t kLargestCoefficient = std::int64_t{1} << 24;
constexpr std::int64_t kLargestConstant = std::int64_t{1} << 36;
constexpr std::size_t kMostTerms = 10;
constexpr std::size_t kMostFactors = 4;
constexpr int kDeepestExpression = 32;

bool is_modest(const Polynomial& p) {
  return p.terms().size() <= kMostTerms && std::ranges::all_of(p.terms(), [](const auto& term) {
           const std::int64_t limit = term.first.empty() ? kLargestConstant : kLargestCoefficient;
           return term.first.size() <= kMostFactors && -limit <= term.second &&
                  term.second <= limit;
         });
}

bool is_index(Scalar type) { return type == Scalar::i32 || type == Scalar::i64; }

}  // namespace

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

std::optional<Polynomial> IndexExpander::expand_operation(const Inst& inst, int depth) {
  const auto operand = [&](std::size_t i) -> const Polynomial& {
    return expand(inst.args[i], depth + 1);
  };
  switch (inst.op) {
    case Op::constant: return Polynomial(integer_value(inst.type.scalar, inst.imm));
    case Op::add: return operand(0) + operand(1);
    case Op::sub: return operand(0) - operand(1);
    case Op::mul: return operand(0) * operand(1);
    case Op::neg: return Polynomial() - operand(0);
    case Op::shl: {
      const auto count = kernel_.integer(inst.args[1]);
      if (!count || *count < 0 || *count > 24) return std::nullopt;
      return operand(0) * Polynomial(std::int64_t{1} << *count);
    }
    case Op::cast:
      if (kernel_.type(inst.args[0]) != Scalar::i32) return std::nullopt;
      return operand(0);
    default: return std::nullopt;
  }
}

const Polynomial& IndexExpander::expand(Value v, int depth) {
  if (const auto found = known_.find(v); found != known_.end()) return found->second;
  std::optional<Polynomial> result;
  if (depth < kDeepestExpression && is_index(kernel_.type(v).scalar)) {
    result = expand_operation(kernel_[v], depth);
  }
  return known_[v] = result && is_modest(*result) ? std::move(*result) : Polynomial(v);
}

}  // namespace ly::analysis
