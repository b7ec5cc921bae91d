// erf and erfc. tools/fit_coefficients.py has the same limits.

#include "math/coefficients.h"
#include "math/elementary.h"
#include "math/scaling.h"

namespace ly::math {

Term erf(Term x) {
  const Term size = abs(x);
  const Term near_zero = mul_add(size, polynomial(x * x, table_for(x, kErfF32, kErfF64)), size);
  const Term tail = exp(polynomial(size - 1, table_for(x, kErfTailF32, kErfTailF64)));
  const Term far = select(size > (x.is_f32() ? 3.92 : 5.93), 1, 1 - tail);
  return copysign(select(size < 1, near_zero, far), x);
}

// erfc x = e^(-x^2) u (1/4 + P(u - 1/2)), where u = 4 / (x + 4) takes the range into (0, 1].
Term erfc(Term x) {
  const Term size = at_most(abs(x), x.is_f32() ? 10.1 : 27.3);
  Term larger = size;
  Term smaller = size.constant(4);
  swap_if(smaller > larger, larger, smaller);
  const Sum divisor = exact_sum(larger, smaller);
  const Term u = 4 / divisor.hi;
  const Sum taken = exact_product(u, divisor.hi);
  const Term u_lost = mul_add(-u, divisor.lo, 4 - taken.hi - taken.lo) * (u * 0.25);

  const Term fitted = 0.25 + polynomial((u - 0.5) + u_lost, table_for(x, kErfcF32, kErfcF64));
  const auto [bell, bits] = precise_exp(exact_product(-size, size));
  const Term product = mul_add(bell.hi, fitted, bell.lo * fitted);
  const Term upper_tail = scale_in_two_steps(mul_add(product, u, product * u_lost), bits);
  return select(x < 0, 2 - upper_tail, upper_tail);
}

}  // namespace ly::math
