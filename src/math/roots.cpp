// cbrt and hypot.

#include <cmath>

#include "math/coefficients.h"
#include "math/elementary.h"
#include "math/scaling.h"

namespace ly::math {

// One step of Newton's method with an exact residual, so a cube gives its root exactly.
Term cbrt(Term x, bool flush) {
  const Format format(x.type());
  const Term size = abs(x);
  const auto [m, exponent] = parts_of(size, flush);
  const auto [third, bits] = nearest_exponent(exponent, 1.0 / 3, format.bias);
  const Term left_over = mul_add(third, -3, exponent);  // -1, 0 or 1.
  const auto to_left_over = [&](double base) {
    return select(left_over < 0, 1 / base, select(left_over > 0, x.constant(base), 1));
  };
  const Term guess =
      polynomial(m - 1, table_for(x, kCbrtF32, kCbrtF64)) * to_left_over(std::cbrt(2));
  const Sum square = exact_product(guess, guess);
  const Sum cube = exact_product(square.hi, guess);
  const Term residual = (cube.hi - m * to_left_over(2)) + mul_add(square.lo, guess, cube.lo);
  const Term root = (guess - residual / (3 * square.hi)) * power_of_two(bits, x.type());
  const Term is_ordinary = (flush ? size >= format.min_normal : size > 0) & (size < kInfinity);
  return select(is_ordinary, copysign(root, x), x);
}

Term hypot(Term x, Term y) {
  Term larger = abs(x);
  Term smaller = abs(y);
  const Term is_infinite = equal(larger, kInfinity) | equal(smaller, kInfinity);
  swap_if(smaller > larger, larger, smaller);
  // Powers of two bring the squares into range, and change no digit.
  const Term is_huge = larger > (x.is_f32() ? 0x1p60 : 0x1p500);
  const Term is_tiny = larger < (x.is_f32() ? 0x1p-45 : 0x1p-450);
  const auto either = [&](double for_huge, double for_tiny) {
    return select(is_huge, for_huge, select(is_tiny, x.constant(for_tiny), 1));
  };
  const double down = x.is_f32() ? 0x1p-70 : 0x1p-600;
  const double up = x.is_f32() ? 0x1p104 : 0x1p700;
  larger = larger * either(down, up);
  smaller = smaller * either(down, up);
  const Term length = sqrt(mul_add(larger, larger, smaller * smaller));
  return select(is_infinite, kInfinity, length * either(1 / down, 1 / up));
}

}  // namespace ly::math
