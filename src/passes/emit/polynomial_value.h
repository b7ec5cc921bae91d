#pragma once

#include <functional>

#include "analysis/polynomial.h"
#include "ir/builder.h"

namespace ly::passes {

/// Leads from a value of the kernel that was analysed to one of the kernel being built.
using MapValue = std::function<ir::Value(ir::Value)>;

/// Emits a polynomial as an i64.
inline ir::Value value_of(ir::Builder& b, const analysis::Polynomial& polynomial,
                          const MapValue& map) {
  ir::Value sum = b.i64(0);
  for (const auto& [factors, coefficient] : polynomial.terms()) {
    ir::Value product = b.i64(coefficient);
    for (const ir::Value factor : factors) {
      product = b.mul(product, b.cast(Scalar::i64, map(factor)));
    }
    sum = b.add(sum, product);
  }
  return sum;
}

}  // namespace ly::passes
