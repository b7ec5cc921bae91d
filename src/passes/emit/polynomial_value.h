#pragma once

#include <functional>
#include <set>

#include "analysis/inequalities.h"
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

/// Emits whether all of the tests hold.
inline ir::Value tests_hold(ir::Builder& b, const std::set<analysis::Test>& tests,
                            const MapValue& map) {
  ir::Value all = b.boolean(true);
  for (const analysis::Test& test : tests) {
    ir::Value any = b.boolean(false);
    for (const auto& conditions : test) {
      ir::Value these = b.boolean(true);
      for (const auto& positive : conditions) {
        these = b.bit_and(these, b.lt(b.i64(0), value_of(b, positive, map)));
      }
      any = b.bit_or(any, these);
    }
    all = b.bit_and(all, any);
  }
  return all;
}

}  // namespace ly::passes
