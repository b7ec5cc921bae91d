#include "runtime/merge.h"

#include <bit>
#include <cstring>
#include <type_traits>

#include "support/error.h"
#include "support/float16.h"

namespace ly::runtime {
namespace {

template <Combine kCombine, class T>
T combine(T a, T b) {
  // Unsigned operands wrap, unless they are promoted to int first.
  using Wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  if constexpr (kCombine == Combine::min) return b < a || a != a ? b : a;
  if constexpr (kCombine == Combine::max) return b > a || a != a ? b : a;
  if constexpr (kCombine == Combine::minimum) return b < a || b != b ? b : a;
  if constexpr (kCombine == Combine::maximum) return b > a || b != b ? b : a;
  if constexpr (kCombine == Combine::add) return static_cast<T>(Wide(a) + Wide(b));
  if constexpr (kCombine == Combine::mul) return static_cast<T>(Wide(a) * Wide(b));
  if constexpr (kCombine == Combine::bit_and) return a & b;
  if constexpr (kCombine == Combine::bit_or) return a | b;
  if constexpr (kCombine == Combine::bit_xor) return a ^ b;
}

template <class T>
using Word = std::conditional_t<sizeof(T) <= 2,
                                std::conditional_t<sizeof(T) == 1, std::uint8_t, std::uint16_t>,
                                std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>;

template <Combine kCombine, class T>
void merge_element(std::byte* shared, Word<T>& copy, Word<T> identity) {
  T value;  // An external array need not be aligned.
  std::memcpy(&value, shared, sizeof value);
  value = combine<kCombine>(value, std::bit_cast<T>(copy));
  std::memcpy(shared, &value, sizeof value);
  copy = identity;
}

/// Scatters tend to touch whole regions or leave them alone. A cache line of either kind is dealt
/// with by branch-free loops, which vectorise.
template <Combine kCombine, class T>
void merge(std::byte* __restrict shared, std::byte* __restrict copy, std::int64_t count,
           Bits identity_bits) {
  constexpr int kLine = 64 / sizeof(T);
  const auto identity = static_cast<Word<T>>(identity_bits);
  const auto merge_changed = [identity](std::byte* to, Word<T>* from, std::int64_t elements) {
    for (std::int64_t i = 0; i < elements; ++i) {
      if (from[i] != identity) merge_element<kCombine, T>(to + i * sizeof(T), from[i], identity);
    }
  };

  auto* line = reinterpret_cast<Word<T>*>(copy);
  for (; count >= kLine; count -= kLine, line += kLine, shared += kLine * sizeof(T)) {
    Word<T> changed = 0;
    for (int i = 0; i < kLine; ++i) changed += line[i] != identity ? 1 : 0;
    if (changed == kLine) {
      for (int i = 0; i < kLine; ++i) {
        merge_element<kCombine, T>(shared + i * sizeof(T), line[i], identity);
      }
    } else if (changed != 0) {
      merge_changed(shared, line, kLine);
    }
  }
  merge_changed(shared, line, count);
}

template <class T>
MergeFunction merge_of(Combine how) {
  if (how == Combine::min) return merge<Combine::min, T>;
  if (how == Combine::max) return merge<Combine::max, T>;
  if constexpr (std::is_integral_v<T>) {
    // The sign makes no difference to the rest.
    if (how == Combine::add) return merge<Combine::add, Word<T>>;
    if (how == Combine::mul) return merge<Combine::mul, Word<T>>;
    if (how == Combine::bit_and) return merge<Combine::bit_and, Word<T>>;
    if (how == Combine::bit_or) return merge<Combine::bit_or, Word<T>>;
    if (how == Combine::bit_xor) return merge<Combine::bit_xor, Word<T>>;
  } else {
    if (how == Combine::minimum) return merge<Combine::minimum, T>;
    if (how == Combine::maximum) return merge<Combine::maximum, T>;
    if (how == Combine::add) return merge<Combine::add, T>;
    if (how == Combine::mul) return merge<Combine::mul, T>;
  }
  LY_BUG("cannot merge with {}", name_of(how));
}

}  // namespace

MergeFunction merge_function(Combine combine, Scalar element) {
  switch (element) {
    case Scalar::u1:  // A sum wraps modulo 2.
      return merge_of<std::uint8_t>(combine == Combine::add ? Combine::bit_xor : combine);
    case Scalar::i8: return merge_of<std::int8_t>(combine);
    case Scalar::i16: return merge_of<std::int16_t>(combine);
    case Scalar::i32: return merge_of<std::int32_t>(combine);
    case Scalar::i64: return merge_of<std::int64_t>(combine);
    case Scalar::u8: return merge_of<std::uint8_t>(combine);
    case Scalar::u16: return merge_of<std::uint16_t>(combine);
    case Scalar::u32: return merge_of<std::uint32_t>(combine);
    case Scalar::u64: return merge_of<std::uint64_t>(combine);
    case Scalar::f16: return merge_of<Float16>(combine);
    case Scalar::f32: return merge_of<float>(combine);
    case Scalar::f64: return merge_of<double>(combine);
    case Scalar::none: break;
  }
  LY_BUG("a scatter target has no type");
}

}  // namespace ly::runtime
