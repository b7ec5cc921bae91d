#pragma once

#include <cstdint>
#include <map>
#include <optional>

#include "ir/kernel.h"

namespace ly::analysis {

/// A sum of products of integer values, in exact arithmetic.
class Polynomial {
 public:
  /// Sorted factors to a coefficient that is not zero. The constant has no factors.
  using Terms = std::map<ir::Values, std::int64_t>;

  Polynomial() = default;
  explicit Polynomial(std::int64_t constant) { add_term({}, constant); }
  explicit Polynomial(ir::Value factor) { add_term({factor}, 1); }

  const Terms& terms() const { return terms_; }
  std::optional<std::int64_t> constant() const;
  bool is_zero() const { return terms_.empty(); }
  void add_term(const ir::Values& factors, std::int64_t coefficient);

  Polynomial operator+(const Polynomial& other) const;
  Polynomial operator-(const Polynomial& other) const { return *this + other * Polynomial(-1); }
  Polynomial operator*(const Polynomial& other) const;
  bool operator==(const Polynomial&) const = default;
  bool operator<(const Polynomial& other) const { return terms_ < other.terms_; }

 private:
  Terms terms_;
};

}  // namespace ly::analysis
