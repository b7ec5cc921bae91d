#include "runtime/convert.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>

#include "support/error.h"

namespace ly::runtime {
namespace {

struct Half {
  std::uint16_t bits;
};
struct Flag {
  std::uint8_t byte;
};

/// Calls `visit` with a value of the C++ type that stores `type`.
template <class Visit>
void with_type(Scalar type, const Visit& visit) {
  switch (type) {
    case Scalar::u1: return visit(Flag{});
    case Scalar::i8: return visit(std::int8_t{});
    case Scalar::i16: return visit(std::int16_t{});
    case Scalar::i32: return visit(std::int32_t{});
    case Scalar::i64: return visit(std::int64_t{});
    case Scalar::u8: return visit(std::uint8_t{});
    case Scalar::u16: return visit(std::uint16_t{});
    case Scalar::u32: return visit(std::uint32_t{});
    case Scalar::u64: return visit(std::uint64_t{});
    case Scalar::f16: return visit(Half{});
    case Scalar::f32: return visit(float{});
    case Scalar::f64: return visit(double{});
    case Scalar::none: break;
  }
  LY_BUG("a run has no type");
}

template <class To, class From>
To cast(From value) {
  if constexpr (std::is_same_v<From, Half>) {
    return cast<To>(real_value(Scalar::f16, value.bits));
  } else if constexpr (std::is_same_v<From, Flag>) {
    return cast<To>(value.byte != 0 ? 1 : 0);
  } else if constexpr (std::is_same_v<To, Half>) {
    return {static_cast<std::uint16_t>(bits_of_real(Scalar::f16, static_cast<double>(value)))};
  } else if constexpr (std::is_same_v<To, Flag>) {
    return {static_cast<std::uint8_t>(value != 0)};
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    if (value >= -0x1p63 && value < 0x1p63) return cast<To>(static_cast<std::int64_t>(value));
    return value > 0 && value < 0x1p64 ? cast<To>(static_cast<std::uint64_t>(value)) : To{};
  } else {
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): an i8 is a number.
  }
}

template <class To, class From>
void cast_run(std::byte* __restrict to, std::int64_t to_stride, const std::byte* __restrict from,
              std::int64_t from_stride, std::int64_t count) {
  // The two common pairs of strides get loops of their own, which vectorise.
  const auto loop = [&](std::int64_t to_step, std::int64_t from_step) {
    for (std::int64_t k = 0; k < count; ++k) {
      From value;
      std::memcpy(&value, from + k * from_step, sizeof value);
      const To result = cast<To>(value);
      std::memcpy(to + k * to_step, &result, sizeof result);
    }
  };
  if (to_stride == sizeof(To) && from_stride == sizeof(From)) return loop(sizeof(To), sizeof(From));
  if constexpr (std::is_same_v<To, From>) {
    if (to_stride == sizeof(To) && from_stride == 0) return loop(sizeof(To), 0);
  }
  loop(to_stride, from_stride);
}

template <class Word>
void move_run(const Run& to, const Run& from, std::int64_t count) {
  if (to.stride == sizeof(Word) && from.stride == sizeof(Word)) {
    std::memcpy(to.data, from.data, static_cast<std::size_t>(count) * sizeof(Word));
  } else {
    cast_run<Word, Word>(to.data, to.stride, from.data, from.stride, count);
  }
}

/// Goes through a type that holds every value of the source, so that there is a loop for each type
/// and not for each pair.
template <class Wide>
void convert_through(const Run& to, const Run& from, std::int64_t count) {
  constexpr std::int64_t kBatch = 512;
  std::array<Wide, kBatch> batch;
  auto* const between = reinterpret_cast<std::byte*>(batch.data());
  for (std::int64_t done = 0; done < count; done += kBatch) {
    const std::int64_t size = std::min(kBatch, count - done);
    with_type(from.element, [&]<class From>(From) {
      cast_run<Wide, From>(between, sizeof(Wide), from.data + done * from.stride, from.stride,
                           size);
    });
    with_type(to.element, [&]<class To>(To) {
      cast_run<To, Wide>(to.data + done * to.stride, to.stride, between, sizeof(Wide), size);
    });
  }
}

}  // namespace

void convert(const Run& to, const Run& from, std::int64_t count) {
  // A u1 is always converted, because kernels count on its byte being 0 or 1.
  if (to.element == from.element && to.element != Scalar::u1) {
    switch (byte_size(to.element)) {
      case 1: return move_run<std::uint8_t>(to, from, count);
      case 2: return move_run<std::uint16_t>(to, from, count);
      case 4: return move_run<std::uint32_t>(to, from, count);
      default: return move_run<std::uint64_t>(to, from, count);
    }
  }
  if (is_float(from.element)) return convert_through<double>(to, from, count);
  if (from.element == Scalar::u64) return convert_through<std::uint64_t>(to, from, count);
  convert_through<std::int64_t>(to, from, count);
}

}  // namespace ly::runtime
