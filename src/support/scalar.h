#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "support/liangyi_contract.h"

namespace ly {

/// The primitive types. `none` is the type of an instruction that has no value of its own.
enum class Scalar : std::uint8_t { none, u1, i8, i16, i32, i64, u8, u16, u32, u64, f16, f32, f64 };

constexpr bool is_float(Scalar s) { return s >= Scalar::f16; }
constexpr bool is_integer(Scalar s) { return s >= Scalar::u1 && s <= Scalar::u64; }
constexpr bool is_signed_integer(Scalar s) { return s >= Scalar::i8 && s <= Scalar::i64; }

constexpr int bit_width(Scalar s) {
  constexpr int widths[] = {0, 1, 8, 16, 32, 64, 8, 16, 32, 64, 16, 32, 64};
  return widths[static_cast<int>(s)];
}

/// Size in memory, where a u1 takes a byte.
constexpr int byte_size(Scalar s) { return (bit_width(s) + 7) / 8; }

/// The integer type of 8, 16, 32 or 64 bits.
Scalar integer_type(int bits, bool is_signed);

std::string_view name_of(Scalar s);
std::optional<Scalar> scalar_named(std::string_view name);

/// A value of any primitive type: its bit pattern in the low bits, and zeros above.
using Bits = std::uint64_t;

/// Wraps for an integer type (non-zero for u1) and rounds for a float type.
Bits bits_of_integer(Scalar type, std::int64_t value);
/// Rounds to a float type.
Bits bits_of_real(Scalar type, double value);
/// Extends an integer by its signedness. A u64 past 2^63 comes back negative.
std::int64_t integer_value(Scalar type, Bits bits);
/// The value of any type, as a double.
double real_value(Scalar type, Bits bits);

/// How an atomic update or a reduction joins two values. All are commutative and associative.
/// `min` and `max` ignore a NaN. `minimum` and `maximum` take only floats, and pass a NaN on.
/// Exported kernels hold these by number.
// clang-format off
enum class Combine : std::uint8_t {
  none, add = LY_ADD, mul = LY_MUL, min = LY_MIN, max = LY_MAX,
  bit_and = LY_AND, bit_or = LY_OR, bit_xor = LY_XOR, minimum = LY_MINIMUM, maximum = LY_MAXIMUM,
};
// clang-format on

constexpr bool is_bitwise(Combine c) { return c >= Combine::bit_and && c <= Combine::bit_xor; }
constexpr bool passes_nan_on(Combine c) { return c == Combine::minimum || c == Combine::maximum; }
/// Whether it gives one of its operands, and so never rounds.
constexpr bool is_extremum(Combine c) {
  return c == Combine::min || c == Combine::max || passes_nan_on(c);
}

std::string_view name_of(Combine combine);
/// `Combine::none` for a name that is not one's.
Combine combine_named(std::string_view name);

/// The value that `combine` leaves any other value unchanged with: -0.0 for a float sum, and NaN
/// for a float `min` or `max`.
Bits identity_of(Combine combine, Scalar type);

}  // namespace ly
