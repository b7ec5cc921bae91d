#include "support/scalar.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "support/error.h"
#include "support/float16.h"

namespace ly {
namespace {

constexpr std::array<std::string_view, 13> kScalarNames = {
    "none", "u1", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "f32", "f64"};

Bits all_ones(Scalar type) { return ~Bits{0} >> (64 - bit_width(type)); }

}  // namespace

Scalar integer_type(int bits, bool is_signed) {
  LY_ASSERT(bits == 8 || bits == 16 || bits == 32 || bits == 64);
  const int first = static_cast<int>(is_signed ? Scalar::i8 : Scalar::u8);
  return static_cast<Scalar>(first + std::countr_zero(static_cast<unsigned>(bits / 8)));
}

std::string_view name_of(Scalar s) { return kScalarNames.at(static_cast<std::size_t>(s)); }

std::optional<Scalar> scalar_named(std::string_view name) {
  for (std::size_t i = 1; i < kScalarNames.size(); ++i) {
    if (kScalarNames[i] == name) return static_cast<Scalar>(i);
  }
  return std::nullopt;
}

Bits bits_of_integer(Scalar type, std::int64_t value) {
  if (type == Scalar::f32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  if (is_float(type)) return bits_of_real(type, static_cast<double>(value));
  if (type == Scalar::u1) return value != 0 ? 1 : 0;
  return static_cast<Bits>(value) & all_ones(type);
}

Bits bits_of_real(Scalar type, double value) {
  switch (type) {
    case Scalar::f16: return std::bit_cast<std::uint16_t>(static_cast<Float16>(value));
    case Scalar::f32: return std::bit_cast<std::uint32_t>(static_cast<float>(value));
    case Scalar::f64: return std::bit_cast<Bits>(value);
    default: LY_BUG("{} is not a float type", name_of(type));
  }
}

std::int64_t integer_value(Scalar type, Bits bits) {
  if (!is_signed_integer(type)) return static_cast<std::int64_t>(bits);
  const int spare = 64 - bit_width(type);
  return static_cast<std::int64_t>(bits << spare) >> spare;
}

double real_value(Scalar type, Bits bits) {
  switch (type) {
    case Scalar::f16:
      return static_cast<double>(std::bit_cast<Float16>(static_cast<std::uint16_t>(bits)));
    case Scalar::f32: return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    case Scalar::f64: return std::bit_cast<double>(bits);
    case Scalar::u64: return static_cast<double>(bits);
    default: return static_cast<double>(integer_value(type, bits));
  }
}

constexpr std::array<std::string_view, 10> kCombineNames = {
    "none", "add", "mul", "min", "max", "and", "or", "xor", "minimum", "maximum"};

std::string_view name_of(Combine combine) {
  return kCombineNames.at(static_cast<std::size_t>(combine));
}

Combine combine_named(std::string_view name) {
  const auto* found = std::ranges::find(kCombineNames, name);
  return static_cast<Combine>(found == kCombineNames.end() ? 0 : found - kCombineNames.begin());
}

Bits identity_of(Combine combine, Scalar type) {
  using Limits = std::numeric_limits<double>;
  if (is_float(type) && (combine == Combine::min || combine == Combine::max)) {
    return bits_of_real(type, Limits::quiet_NaN());
  }
  const Bits largest = is_signed_integer(type) ? all_ones(type) >> 1 : all_ones(type);
  switch (combine) {
    case Combine::add: return is_float(type) ? bits_of_real(type, -0.0) : 0;
    case Combine::mul: return bits_of_integer(type, 1);
    case Combine::min: return largest;
    case Combine::max: return is_signed_integer(type) ? largest + 1 : 0;
    case Combine::bit_and: return all_ones(type);
    case Combine::bit_or:
    case Combine::bit_xor: return 0;
    case Combine::minimum: return bits_of_real(type, Limits::infinity());
    case Combine::maximum: return bits_of_real(type, -Limits::infinity());
    case Combine::none: break;
  }
  LY_BUG("no way to combine was given");
}

}  // namespace ly
