// Pure operations. Each must give the bits that codegen/llvm/arithmetic.cpp does.

#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include "codegen/interpreter/step.h"
#include "support/float16.h"

#if defined(__clang__)
#define LY_AS_WRITTEN _Pragma("clang loop unroll(disable) vectorize(disable)")
#else
#define LY_AS_WRITTEN
#endif

namespace ly::codegen::interpreter {
namespace {

using ir::Op;

/// How a type lies in the frame, and what it is computed in.
template <class InFrame, class Computed = InFrame, int kBits = 8 * sizeof(InFrame)>
struct Kind {
  using Stored = InFrame;
  using Number = Computed;
  static constexpr int bits = kBits;

  static Number read(Stored x) {
    if constexpr (kBits == 1) return x & 1U;
    return static_cast<Number>(x);
  }
  template <class Result>
  static Stored write(Result x) {
    if constexpr (kBits == 1) return static_cast<Stored>(x) & 1U;
    return static_cast<Stored>(x);
  }
};
using Truth = Kind<std::uint8_t, std::uint8_t, 1>;

template <class Choose>
Handler by_type(Scalar type, const Choose& choose) {
  switch (type) {
    case Scalar::u1: return choose(Truth{});
    case Scalar::i8: return choose(Kind<std::int8_t>{});
    case Scalar::i16: return choose(Kind<std::int16_t>{});
    case Scalar::i32: return choose(Kind<std::int32_t>{});
    case Scalar::i64: return choose(Kind<std::int64_t>{});
    case Scalar::u8: return choose(Kind<std::uint8_t>{});
    case Scalar::u16: return choose(Kind<std::uint16_t>{});
    case Scalar::u32: return choose(Kind<std::uint32_t>{});
    case Scalar::u64: return choose(Kind<std::uint64_t>{});
    case Scalar::f16: return choose(Kind<Float16, float>{});
    case Scalar::f32: return choose(Kind<float>{});
    case Scalar::f64: return choose(Kind<double>{});
    default: return nullptr;
  }
}

/// The unsigned type in which `T`'s arithmetic wraps.
template <class T>
using Wrapping = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;

template <class T>
[[gnu::always_inline]] inline T quotient(T x, T y, bool rounds_down) {
  if (y == 0) return 0;
  if constexpr (std::is_signed_v<T>) {
    if (y == -1) return static_cast<T>(0 - static_cast<Wrapping<T>>(x));
    if (rounds_down && x % y != 0 && (x < 0) != (y < 0)) return static_cast<T>(x / y - 1);
  }
  return static_cast<T>(x / y);
}

template <Op kOp, int kBits, class T>
[[gnu::always_inline]] inline auto of_integers(T x, T y) {
  using W = Wrapping<T>;
  // NOLINTBEGIN(bugprone-signed-char-misuse): an i8 is a number, and keeps its sign.
  const auto u = static_cast<W>(x);
  const auto v = static_cast<W>(y);
  // NOLINTEND(bugprone-signed-char-misuse)
  const auto own_bits = static_cast<std::make_unsigned_t<T>>(x);
  if constexpr (kOp == Op::neg) return 0 - u;
  if constexpr (kOp == Op::abs) return x > 0 || std::is_unsigned_v<T> ? u : 0 - u;
  if constexpr (kOp == Op::bit_not) return ~u;
  if constexpr (kOp == Op::popcount) return std::popcount(own_bits);
  if constexpr (kOp == Op::clz) return kBits - static_cast<int>(std::bit_width(own_bits));
  if constexpr (kOp == Op::add) return u + v;
  if constexpr (kOp == Op::sub) return u - v;
  if constexpr (kOp == Op::mul) return u * v;
  if constexpr (kOp == Op::div || kOp == Op::floor_div) return quotient(x, y, kOp != Op::div);
  if constexpr (kOp == Op::rem || kOp == Op::mod) {
    return u - v * static_cast<W>(quotient(x, y, kOp == Op::mod));
  }
  if constexpr (kOp == Op::min) return x < y ? x : y;
  if constexpr (kOp == Op::max) return x < y ? y : x;
  if constexpr (kOp == Op::bit_and) return u & v;
  if constexpr (kOp == Op::bit_or) return u | v;
  if constexpr (kOp == Op::bit_xor) return u ^ v;
  if constexpr (kOp == Op::shl) return u << (v & (kBits - 1U));
  if constexpr (kOp == Op::shr) return x >> (v & (kBits - 1U));
}

template <Op kOp, class T>
[[gnu::always_inline]] inline T of_reals(T x, T y, T z) {
  if constexpr (kOp == Op::neg) return -x;
  if constexpr (kOp == Op::abs) return std::fabs(x);
  if constexpr (kOp == Op::floor) return std::floor(x);
  if constexpr (kOp == Op::ceil) return std::ceil(x);
  if constexpr (kOp == Op::trunc) return std::trunc(x);
  if constexpr (kOp == Op::rint) return std::rint(x);
  if constexpr (kOp == Op::sqrt) return std::sqrt(x);
  if constexpr (kOp == Op::add) return x + y;
  if constexpr (kOp == Op::sub) return x - y;
  if constexpr (kOp == Op::mul) return x * y;
  if constexpr (kOp == Op::div) return x / y;
  if constexpr (kOp == Op::copysign) return std::copysign(x, y);
  if constexpr (kOp == Op::fma) return std::fma(x, y, z);
  if constexpr (kOp == Op::min) return x < y ? x : y;
  if constexpr (kOp == Op::max) return x > y ? x : y;
}

constexpr bool compares(Op op) {
  return op == Op::eq || op == Op::ne || op == Op::lt || op == Op::le;
}

template <Op kOp, class K>
struct Operation {
  using In = K;
  using Out = std::conditional_t<compares(kOp), Truth, K>;
  using T = K::Number;

  [[gnu::always_inline]] static auto of(T x, T y, T z) {
    if constexpr (compares(kOp)) {
      return kOp == Op::eq ? x == y : kOp == Op::ne ? x != y : kOp == Op::lt ? x < y : x <= y;
    } else if constexpr (std::is_integral_v<T>) {
      return of_integers<kOp, K::bits>(x, y);
    } else {
      return of_reals<kOp>(x, y, z);
    }
  }
};

/// What the processor's own instruction gives, also out of range, where C++ leaves it undefined.
template <class Integer, class Real>
[[gnu::always_inline]] inline Integer whole_part(Real x) {
  using Limits = std::numeric_limits<Integer>;
  constexpr Real kEnd = 2 * static_cast<Real>(Integer{1} << (Limits::digits - 1U));
  const bool fits = (Limits::is_signed ? x >= -kEnd : x > -1) && x < kEnd;
#if defined(__x86_64__)
  const Integer otherwise = Limits::is_signed ? Limits::min() : Limits::max();
#else
  const Integer otherwise = std::isnan(x) ? 0 : x < 0 ? Limits::min() : Limits::max();
#endif
  return fits ? static_cast<Integer>(x) : otherwise;
}

template <class To, class From>
struct Conversion {
  using In = From;
  using Out = To;
  using T = From::Number;

  [[gnu::always_inline]] static auto of(T x, T, T) {
    using Target = To::Number;
    if constexpr (To::bits == 1) {
      return x != 0;
    } else if constexpr (std::is_integral_v<T>) {
      return static_cast<Target>(x);
    } else if constexpr (std::is_integral_v<Target>) {
      return whole_part<std::conditional_t<sizeof(Target) < 4, std::int32_t, Target>>(x);
    } else {
      return x;  // Storing it rounds once.
    }
  }
};

/// Operands that the operation lacks are at offset 0, and their loads fall away.
template <class F, int kLanes>
[[gnu::always_inline]] inline void compute(const Step& step, std::byte* frame, int chunk) {
  using Operands = std::array<typename F::In::Stored, kLanes>;
  const auto x = fetch<Operands>(frame + step.a, chunk);
  const auto y = fetch<Operands>(frame + step.b, chunk);
  const auto z = fetch<Operands>(frame + step.c, chunk);
  std::array<typename F::Out::Stored, kLanes> results;
  for (int k = 0; k < kLanes; ++k) {
    results[k] = F::Out::write(F::of(F::In::read(x[k]), F::In::read(y[k]), F::In::read(z[k])));
  }
  put(frame + step.out, results, chunk);
}

template <class F>
LY_HANDLER const Step* on_scalars(const Step* step, std::byte* frame) {
  compute<F, 1>(*step, frame, 0);
  return step + 1;
}

template <class F>
LY_HANDLER const Step* on_vectors(const Step* step, std::byte* frame) {
  const Step own = *step;
  int chunk = 0;
  LY_AS_WRITTEN do { compute<F, kChunkLanes>(own, frame, chunk); }
  while (++chunk * kChunkLanes < own.lanes);
  return step + 1;
}

template <class F>
Handler handler_for(bool is_vector) {
  return is_vector ? on_vectors<F> : on_scalars<F>;
}

template <class K, Op... kOps>
Handler one_of(Op op, bool is_vector) {
  Handler found = nullptr;
  ((found = op == kOps ? handler_for<Operation<kOps, K>>(is_vector) : found), ...);
  return found;
}

template <class T>
LY_HANDLER const Step* select_lanes(const Step* step, std::byte* frame) {
  using Chunk = std::array<T, kChunkLanes>;
  const Step own = *step;
  int chunk = 0;
  LY_AS_WRITTEN do {
    const auto mask = fetch<std::array<std::uint8_t, kChunkLanes>>(frame + own.a, chunk);
    const auto chosen = fetch<Chunk>(frame + own.b, chunk);
    auto results = fetch<Chunk>(frame + own.c, chunk);
    for (int k = 0; k < kChunkLanes; ++k) {
      results[k] ^= (results[k] ^ chosen[k]) & static_cast<T>(T{0} - (mask[k] & 1U));
    }
    put(frame + own.out, results, chunk);
  }
  while (++chunk * kChunkLanes < own.lanes);
  return step + 1;
}

template <class T>
const Step* select_one(const Step* step, std::byte* frame) {
  put(frame + step->out, fetch<T>(frame + (is_set(frame + step->a) ? step->b : step->c)));
  return step + 1;
}

}  // namespace

Handler arithmetic(Op op, Scalar operand, bool is_vector) {
  using enum Op;
  // LLVM's releases round this in different ways.
  if (op == fma && operand == Scalar::f16) return nullptr;
  return by_type(operand, [&]<class K>(K) {
    if constexpr (std::is_integral_v<typename K::Number>) {
      return one_of<K, neg, abs, bit_not, popcount, clz, add, sub, mul, div, rem, floor_div, mod,
                    min, max, bit_and, bit_or, bit_xor, shl, shr, eq, ne, lt, le>(op, is_vector);
    } else {
      return one_of<K, neg, abs, floor, ceil, trunc, rint, sqrt, add, sub, mul, div, copysign, fma,
                    min, max, eq, ne, lt, le>(op, is_vector);
    }
  });
}

Handler conversion(Scalar to, Scalar from, bool is_vector) {
  return by_type(to, [&]<class To>(To) {
    return by_type(from,
                   [&]<class From>(From) { return handler_for<Conversion<To, From>>(is_vector); });
  });
}

Handler selection(Scalar type, bool is_vector) {
  return by_size(
      type, [&]<class T>(T) -> Handler { return is_vector ? select_lanes<T> : select_one<T>; });
}

}  // namespace ly::codegen::interpreter
