#include "math/compensated.h"

namespace ly::math {

Sum exact_sum(const Operand& larger, Term smaller) {
  const Term hi = larger + smaller;
  return {hi, (larger - hi) + smaller};
}

Sum exact_product(Term x, Term y) {
  const Term hi = x * y;
  if (x.context().has_fma) return {hi, mul_add(x, y, -hi)};
  // Dekker's product, split by a mask since that cannot overflow.
  const auto halves = [](Term whole) {
    const Term top = upper_half(whole);
    return Sum{top, whole - top};
  };
  const auto [x_top, x_rest] = halves(x);
  const auto [y_top, y_rest] = halves(y);
  return {hi, x_top * y_top - hi + x_top * y_rest + x_rest * y_top + x_rest * y_rest};
}

Sum times(const Sum& x, const Sum& y) {
  const Sum product = exact_product(x.hi, y.hi);
  return {product.hi, mul_add(x.hi, y.lo, mul_add(x.lo, y.hi, product.lo))};
}

}  // namespace ly::math
