#pragma once

#include <cstdint>

namespace ly {

/// How a quantised number is encoded, and where it lies in its word.
struct BitField {
  enum class Kind : std::uint8_t { none, integer, fixed, real };

  Kind kind = Kind::none;
  bool is_signed = true;
  int bits = 0;  ///< Of a real number: those of its fraction and its sign.
  int shift = 0;
  double scale = 1;  ///< The step between fixed-point numbers.
  int exponent_bits = 0;
  int exponent_shift = 0;
  bool shares_exponent = false;  ///< Its leading one is then stored.

  explicit operator bool() const { return kind != Kind::none; }
  bool operator==(const BitField&) const = default;
};

}  // namespace ly
