// A fused product is not rounded, so it no longer cancels against one that is. `a * b - c * d`
// would leave a remainder where the products are equal, `x * s - floor(x * s)` could be negative,
// and so could what stands under the root of `r2 - d * d`. Differences are therefore left alone,
// and so is a sum of two products, which may be a difference in disguise.

#include <algorithm>

#include "analysis/effects.h"
#include "ir/views.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

bool is_product(const Kernel& k, Value v) {
  return k[v].op == Op::mul || (k[v].op == Op::neg && is_product(k, Unary{k[v]}.operand()));
}

/// The operand of a sum that could fuse with it, if there is one.
Value product_in(const Kernel& k, const Inst& sum) {
  if (sum.op != Op::add || (sum.flags & Fast) == 0 || sum.type == Scalar::f16) return {};
  const Binary terms{sum};
  if (is_product(k, terms.lhs()) == is_product(k, terms.rhs())) return {};
  const Value term = is_product(k, terms.lhs()) ? terms.lhs() : terms.rhs();
  const Inst& product = k[term];
  const auto is_negated = [&](Value v) { return k[v].op == Op::neg; };
  const bool is_subtracted = is_negated(term) || std::ranges::any_of(product.args, is_negated);
  return is_subtracted || (product.flags & Fast) == 0 ? Value{} : term;
}

}  // namespace

// All who use a product see it rounded, or none does.
void fuse_products(Kernel& kernel) {
  ValueMap<std::uint32_t> other_uses = analysis::count_uses(kernel);
  std::vector<std::pair<Value, Value>> candidates;
  walk(kernel, [&](Value v, const Inst& inst) {
    const Value product = product_in(kernel, inst);
    if (!product) return;
    --other_uses[product];
    candidates.emplace_back(v, product);
  });
  for (const auto& [v, product] : candidates) {
    if (other_uses[product] != 0) continue;
    Inst& sum = kernel[v];
    const Binary factors{kernel[product]};
    sum.args = {factors.lhs(), factors.rhs(), Binary{sum}.other(product)};
    sum.op = Op::fma;
  }
}

}  // namespace ly::passes
