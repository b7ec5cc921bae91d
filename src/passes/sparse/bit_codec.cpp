#include "passes/sparse/bit_codec.h"

#include <cmath>
#include <cstdint>

namespace ly::passes::sparse {

using math::Term;
using Kind = BitField::Kind;

namespace {

// Of an f32.
constexpr int kFractionBits = 23;
constexpr int kBias = 127;
constexpr std::uint32_t kMagnitude = 0x7fffffff;

std::uint64_t ones(int bits) {
  return bits == 64 ? ~std::uint64_t{0} : (std::uint64_t{1} << bits) - 1;
}

int bias_of(const BitField& field) { return (1 << (field.exponent_bits - 1)) - 1; }
int fraction_bits(const BitField& field) { return field.bits - (field.is_signed ? 1 : 0); }

/// An f32's bits, with the magnitude rounded to `kept` bits of fraction. Ties go upward.
Term round_magnitude(Term value, int kept) {
  const Term magnitude = value.as_unsigned() & kMagnitude;
  return kept >= kFractionBits ? magnitude : magnitude + (1U << (kFractionBits - kept - 1));
}

/// An unsigned field would otherwise keep the size of a negative number.
Term nearest_with_sign_of(const BitField& field, Term value) {
  return field.is_signed ? value : math::at_least(value, 0);
}

Term with_sign(const BitField& field, Term digits, Term value) {
  return field.is_signed ? digits | ((value.as_unsigned() >> 31) << (field.bits - 1)) : digits;
}

}  // namespace

BitCodec::BitCodec(const std::vector<BitField>& fields, Scalar compute, Scalar word, Term slot)
    : fields_(fields),
      own_(fields[0]),
      compute_(compute),
      word_(word),
      wide_(word == Scalar::u64 ? word : Scalar::u32),
      base_((slot * own_.bits).to(wide_)) {}

Term BitCodec::extract(Term word, int shift, int bits) const {
  return (wide(word) >> (base_ + shift)) & ones(bits);
}

Term BitCodec::insert(Term word, int shift, int bits, Term digits) const {
  const Term at = base_ + shift;
  const Term mask = ones(bits) << at;
  return ((wide(word) & ~mask) | ((digits.to(wide_) << at) & mask)).to(word_);
}

Term BitCodec::quantise(Term value) const {
  if (own_.kind == Kind::integer) return value;
  const Term scaled = (compute_ == Scalar::f16 ? value.to(Scalar::f32) : value) * (1 / own_.scale);
  // From anywhere in the range, this many steps reach either end.
  const double most = std::ldexp(1, own_.bits);
  const Term size = math::at_most(math::abs(scaled) + 0.5, most);
  const Term rounded = math::select(math::equal(size, size), math::copysign(size, scaled), 0);
  return rounded.to(own_.bits < 31 ? Scalar::i32 : Scalar::i64);
}

Term BitCodec::digits_in(Term word) const {
  const Term digits = extract(word, own_.shift, own_.bits);
  const int above = bit_width(wide_) - own_.bits;
  return own_.is_signed ? (digits << above).as_signed() >> above : digits;
}

Term BitCodec::write_digits(Term word, Term digits) const {
  if (own_.kind == Kind::fixed) {
    const std::uint64_t highest = ones(fraction_bits(own_));
    const std::uint64_t lowest = own_.is_signed ? ~highest : 0;
    digits = math::at_least(math::at_most(digits, highest), lowest);
  }
  return insert(word, own_.shift, own_.bits, digits);
}

Term BitCodec::read(Term word) const {
  if (own_.kind == Kind::real) return read_real(word, own_);
  const Term digits = digits_in(word);
  if (own_.kind == Kind::integer) return digits.to(compute_);
  // Signed 32-bit integers convert fastest.
  return (own_.bits < 32 ? digits.to(Scalar::i32) : digits).to(compute_) * own_.scale;
}

Term BitCodec::read_real(Term word, const BitField& field) const {
  const int kept = fraction_bits(field);
  const Term exponent = extract(word, field.exponent_shift, field.exponent_bits).to(Scalar::u32);
  const Term digits = extract(word, field.shift, field.bits).to(Scalar::u32);
  const Term fraction = digits & static_cast<std::uint32_t>(ones(kept));
  const Term power = (exponent + (kBias - bias_of(field))) << kFractionBits;
  Term size = (power | (fraction << (kFractionBits - kept))).as(Scalar::f32);
  if (field.shares_exponent) {
    size = fraction.as_signed().to(Scalar::f32) * std::ldexp(1, 1 - kept) * power.as(Scalar::f32);
  }
  const Term sign = field.is_signed ? (digits >> kept) << 31 : digits & 0;
  return (math::select(math::equal(exponent, 0), 0, size.as_unsigned()) | sign).as(Scalar::f32);
}

Term BitCodec::write_real(Term word, Term value) const {
  const int kept = fraction_bits(own_);
  const Term rounded = round_magnitude(value, kept);
  const Term exponent = (rounded >> kFractionBits).as_signed() - (kBias - bias_of(own_));
  // What is too small becomes zero, and what is too large the largest number.
  const auto top = static_cast<int>(ones(own_.exponent_bits));
  const auto all = static_cast<std::uint32_t>(ones(kept));
  Term fraction = (rounded >> (kFractionBits - kept)) & all;
  fraction = math::select(exponent <= 0, 0, math::select(exponent > top, all, fraction));
  const Term stored = math::at_most(math::at_least(exponent, 0), top);
  word = insert(word, own_.exponent_shift, own_.exponent_bits, stored);
  return insert(word, own_.shift, own_.bits, with_sign(own_, fraction, value));
}

Term BitCodec::write_shared(Term word, Term value) const {
  math::Terms values = {value};
  for (std::size_t k = 1; k < fields_.size(); ++k) {
    const auto known = exact.find(fields_[k].shift);
    values.push_back(known != exact.end() ? nearest_with_sign_of(fields_[k], known->second)
                                          : read_real(word, fields_[k]));
  }
  Term largest = value.as_signed() & 0;
  for (std::size_t k = 0; k < fields_.size(); ++k) {
    const Term rounded = round_magnitude(values[k], fraction_bits(fields_[k]) - 1);
    largest = math::apply(ir::Op::max, largest, (rounded >> kFractionBits).as_signed());
  }
  const int offset = kBias - bias_of(own_);
  const Term exponent = math::at_most(largest - offset, static_cast<int>(ones(own_.exponent_bits)));
  const Term power = (math::at_least(exponent + offset, 1) << kFractionBits).as(Scalar::f32);
  word = insert(word, own_.exponent_shift, own_.exponent_bits, math::at_least(exponent, 0));
  for (std::size_t k = 0; k < fields_.size(); ++k) {
    const BitField& field = fields_[k];
    const int kept = fraction_bits(field);
    const Term scaled = math::abs(values[k]) / power * std::ldexp(1, kept - 1);
    const Term limited = math::apply(ir::Op::min, scaled + 0.5, static_cast<double>(ones(kept)));
    const Term digits = math::select(exponent <= 0, 0, limited.to(Scalar::i32).as_unsigned());
    word = insert(word, field.shift, field.bits, with_sign(field, digits, values[k]));
  }
  return word;
}

Term BitCodec::write(Term word, Term value) const {
  if (own_.kind != Kind::real) return write_digits(word, quantise(value));
  value = nearest_with_sign_of(own_, value);
  return own_.shares_exponent ? write_shared(word, value) : write_real(word, value);
}

Term BitCodec::add(Term word, Term amount) const {
  if (own_.kind == Kind::real) return write(word, read(word) + amount);
  const Term steps = quantise(amount);
  const Scalar sum = own_.kind == Kind::fixed ? steps.type() : wide_;
  return write_digits(word, digits_in(word).to(sum) + steps.to(sum));
}

}  // namespace ly::passes::sparse
