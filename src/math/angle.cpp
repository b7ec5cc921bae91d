// Reduces an angle by multiples of pi / 2.

#include <cmath>
#include <numbers>

#include "math/coefficients.h"
#include "math/elementary.h"

namespace ly::math {
namespace {

using std::numbers::pi;

constexpr std::uint64_t kLowHalf = 0xffffffff;

/// Past this, the quadrant is too far off or the parts of pi run out.
double largest_ordinary(Term x) {
  if (x.is_f32()) return x.context().has_fma ? 0x1p20 : 0x1p12;
  return x.context().has_fma ? 0x1p40 : 0x1p20;
}

/// `x - n * pi / 2`, after Cody and Waite. The parts of pi are positive, which keeps -0.
Term subtract_quadrants(Term x, Term n) {
  if (x.context().has_fma) {
    for (const double part : table_for(x, kHalfPiF32, kHalfPiF64)) x = mul_add(n, -part, x);
    return x;
  }
  const auto part = table_for(x, kHalfPiFor12Bits, kHalfPiFor20Bits);
  const Term first = x - n * part[0];
  const Term second = first - n * part[1];
  const Term lost = first - second - n * part[1];
  return second - (n * part[2] - lost) - n * part[3];
}

/// The top 64 bits of the product of `m`, which is below 2^63, and `word`.
Term high_product(Term m, Term word) {
  const Term m_low = m & kLowHalf;
  const Term m_high = m >> 32;
  const Term middle = m_low * (word >> 32) + ((m_low * (word & kLowHalf)) >> 32);
  const Term carry = (m_high * (word & kLowHalf) + (middle & kLowHalf)) >> 32;
  return m_high * (word >> 32) + (middle >> 32) + carry;
}

/// Neighbouring entries of `kTwoOverPi` from `first`, which is below 3 for an f32.
Terms table_words(Term first, int count, bool for_f32) {
  Terms words;
  if (for_f32) {
    for (int k = 0; k < count; ++k) {
      const Term last = Operand(kTwoOverPi[k + 2]).like(first);
      words.push_back(
          select(equal(first, 0), kTwoOverPi[k], select(equal(first, 1), kTwoOverPi[k + 1], last)));
    }
    return words;
  }
  ir::Builder& b = first.builder();
  const ir::Value table = b.variable(Scalar::u64, kTwoOverPi.size());
  for (std::size_t k = 0; k < kTwoOverPi.size(); ++k) {
    b.set(table, b.i32(static_cast<std::int64_t>(k)), b.constant(Scalar::u64, kTwoOverPi[k]));
  }
  for (int k = 0; k < count; ++k) {
    words.push_back(first.term(b.get(table, (first.to(Scalar::i32) + k).value())));
  }
  return words;
}

/// `count` words of 2 / pi, from `position` bits into `kTwoOverPi`.
Terms window(Term position, int count, bool for_f32) {
  Terms words = table_words(position >> 6, count + 1, for_f32);
  // Shift counts are taken modulo 64.
  for (int k = 0; k < count; ++k) {
    words[k] = (words[k] << position) | ((words[k + 1] >> 1) >> ~position);
  }
  words.pop_back();
  return words;
}

/// In radians, the signed fraction of a quadrant whose 128 bits are `high` and `low`.
Term radians(Term high, Term low) {
  constexpr int kRestBits = 38;
  const Term top = ((high.as_signed() >> (kRestBits - 1)) + 1) >> 1;
  const Term middle = (high.as_signed() - (top << kRestBits)).to(Scalar::f64);
  const Term rest = mul_add((low >> 1).as_signed().to(Scalar::f64), 0x1p-63, middle);
  const Term leading = top.to(Scalar::f64) * std::ldexp(1, kRestBits - 64);
  const Term trailing = mul_add(rest, std::ldexp(pi / 2, -64), leading * kHalfPiFor26Bits[1]);
  return mul_add(leading, kHalfPiFor26Bits[0], trailing);
}

}  // namespace

Angle reduce_angle(Term x, const std::function<ir::Values()>& reduce_huge) {
  const double rounder = Format(x.type()).rounder;
  const Term sum = mul_add(x, 2 / pi, rounder);
  const ir::Values ordinary = values_of({subtract_quadrants(x, sum - rounder), sum.as_unsigned()});
  const ir::Values angle = x.builder().if_((abs(x) > largest_ordinary(x)).value(), reduce_huge,
                                           [&] { return ir::Values(ordinary); }, ir::Unlikely);
  return {x.term(angle[0]), x.term(angle[1])};
}

// After Payne and Hanek. With x = m * 2^e, the bits of 2 / pi that are worth 2^(2 - e) or more
// add only whole turns. The bits after them, times m, are quadrants in fixed point.
Angle reduce_huge_angle(Term x) {
  const Format format(x.type());
  const Bits implied = Bits{1} << format.fraction_bits;
  const Term bits = abs(x).as_unsigned().to(Scalar::u64);
  const Term m = (bits & (implied - 1)) | implied;
  const Term position = (bits >> format.fraction_bits) + (62 - format.bias - format.fraction_bits);

  Term quadrants;  // Two whole bits, and 62 of fraction.
  Term remainder;
  if (x.is_f32()) {
    const Terms w = window(position, 2, true);
    quadrants = m * w[0] + ((m * (w[1] >> 32)) >> 32);
    // Times pi / 2 in fixed point, so that only the conversion rounds.
    constexpr auto kHalfPi = static_cast<std::uint64_t>(pi / 2 * 0x1p62);
    const Term fraction = (quadrants << 2).as_signed();
    const Term size = high_product(abs(fraction).as_unsigned() >> 1, Operand(kHalfPi).like(m));
    remainder = select(fraction < 0, -size, size).as_signed().to(Scalar::f32) * 0x1p-61;
  } else {
    const Terms w = window(position, 3, false);
    const Term low = m * w[1] + high_product(m, w[2]);
    quadrants = m * w[0] + high_product(m, w[1]) + (low < m * w[1]).to(Scalar::u64);
    remainder = radians((quadrants << 2) | (low >> 62), low << 2);
  }
  const Term quadrant = (((quadrants >> 61) + 1) >> 1).to(x.as_unsigned().type());
  const Term sign = copysign(1, x) + (x - x);  // NaN for an infinity.
  return {remainder * sign, select(x < 0, -quadrant, quadrant)};
}

}  // namespace ly::math
