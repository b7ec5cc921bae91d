// A fused product is not rounded, so it no longer cancels against one that is. `a * b - c * d`
// would leave a remainder where the products are equal, `x * s - floor(x * s)` could be negative,
// and so could what stands under the root of `r2 - d * d`. Differences are therefore left alone,
// and so is a sum of two products, which may be a difference in disguise.

#include "analysis/effects.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

bool is_product(const Kernel& k, Value v) {
  return k[v].op == Op::mul || (k[v].op == Op::neg && is_product(k, k[v].args[0]));
}

/// The operand of a sum that could fuse with it, if there is one.
Value product_in(const Kernel& k, const Inst& sum) {
  if (sum.op != Op::add || (sum.flags & Fast) == 0 || sum.type == Scalar::f16) return {};
  if (is_product(k, sum.args[0]) == is_product(k, sum.args[1])) return {};
  const Value term = sum.args[is_product(k, sum.args[0]) ? 0 : 1];
  const Inst& product = k[term];
  const bool is_subtracted =
      product.op == Op::neg || k[product.args[0]].op == Op::neg || k[product.args[1]].op == Op::neg;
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
    const Value rest = sum.args[sum.args[0] == product ? 1 : 0];
    sum.op = Op::fma;
    sum.args = {kernel[product].args[0], kernel[product].args[1], rest};
  }
}

}  // namespace ly::passes
