// Unlike the rest of the project, this file lets the compiler fuse a product and a sum.

#include "probe/cpu/loops.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <emmintrin.h>
#endif

#include "probe/case.h"

// A loop is written once, and inlined into a function for each set of instructions.
#define LY_LOOP [[gnu::always_inline]] static inline
#define LY_UNROLLED _Pragma("GCC unroll 32")

namespace ly::probe {
namespace {

/// From here on the optimiser knows nothing of the value, nor of any memory.
template <class T>
[[gnu::always_inline]] inline void forget(T& value) {
  asm volatile("" : "+m"(value) : : "memory");
}

[[gnu::always_inline]] inline void forget_memory() { asm volatile("" : : : "memory"); }

template <class T, int Bytes>
struct VectorOf {
  using Type [[gnu::vector_size(Bytes), gnu::may_alias]] = T;
};

/// `Chains` independent accumulators hide the latency of every multiply-add unit, and leave
/// registers for the two operands.
template <int Bytes, int Chains>
struct Generic {
  using Words = typename VectorOf<Word, Bytes>::Type;
  using Floats = typename VectorOf<float, Bytes>::Type;
  static constexpr std::size_t kUnroll = 8;
  static_assert(kStreamBlockBytes % (kUnroll * Bytes) == 0);

  template <class T>
  static constexpr int kAccumulators = Chains * Bytes / sizeof(T);

  template <class T>
  LY_LOOP std::int64_t peak(std::int64_t rounds) {
    using Vector = typename VectorOf<T, Bytes>::Type;
    std::int64_t growth = 0;
    for (std::int64_t round = 0; round < rounds; ++round) {
      Vector unknown[2] = {Vector{} + 1, Vector{} + 1};
      forget(unknown);
      const Vector factor = unknown[0];
      const Vector term = unknown[1];
      Vector chains[Chains];
      LY_UNROLLED for (int k = 0; k < Chains; ++k) chains[k] = term + T(k);
      for (std::int64_t step = 0; step < kStepsInRound; ++step) {
        LY_UNROLLED for (int k = 0; k < Chains; ++k) chains[k] = chains[k] * factor + term;
      }
      Vector sum{};
      LY_UNROLLED for (int k = 0; k < Chains; ++k) sum += chains[k] - T(k + 1);
      for (std::size_t lane = 0; lane < Bytes / sizeof(T); ++lane)
        growth += std::int64_t(sum[lane]);
    }
    return growth;
  }

  LY_LOOP Word read(std::span<const Word> from, std::int64_t passes) {
    const auto* begin = reinterpret_cast<const Words*>(from.data());
    const auto* end = begin + from.size_bytes() / Bytes;
    Words sums[kUnroll] = {};
    for (std::int64_t pass = 0; pass < passes; ++pass) {
      for (const Words* at = begin; at != end; at += kUnroll) {
        LY_UNROLLED for (std::size_t k = 0; k < kUnroll; ++k) sums[k] += at[k];
      }
      forget_memory();
    }
    LY_UNROLLED for (std::size_t k = 1; k < kUnroll; ++k) sums[0] += sums[k];
    const Words sum = sums[0];
    Word total = 0;
    for (std::size_t lane = 0; lane < Bytes / sizeof(Word); ++lane) total += sum[lane];
    return total;
  }

  /// `to[i] = from[i] + term` for each pass's term, or only the term when nothing is read.
  template <bool Reads>
  LY_LOOP void store(std::span<Word> to, const Word* from, Word first, Word growth,
                     std::int64_t passes) {
    auto* const begin = reinterpret_cast<Words*>(to.data());
    const auto* const end = begin + to.size_bytes() / Bytes;
    Words term = Words{} + first;
    for (std::int64_t pass = 0; pass < passes; ++pass, term += growth) {
      const auto* source = reinterpret_cast<const Words*>(from);
      for (Words* at = begin; at != end; at += kUnroll, source += kUnroll) {
        LY_UNROLLED for (std::size_t k = 0; k < kUnroll; ++k) at[k] =
            Reads ? source[k] + term : term;
      }
      forget_memory();
    }
  }

  /// A tile of four rows by two vectors stays in registers, and its strip of b in the cache.
  LY_LOOP void multiply(const float* a, const float* panels, float* c, std::size_t order,
                        std::size_t begin, std::size_t end) {
    constexpr std::size_t kLanes = Bytes / sizeof(float);
    for (std::size_t strip = 0; strip < order; strip += kMatrixBlock) {
      for (std::size_t row = begin; row < end; row += kRowBlock) {
        for (std::size_t column = 0; column < kMatrixBlock; column += 2 * kLanes) {
          Floats tile[2 * kRowBlock] = {};
          for (std::size_t k = 0; k < order; ++k) {
            const auto* b =
                reinterpret_cast<const Floats*>(panels + strip * order + k * kMatrixBlock + column);
            LY_UNROLLED for (std::size_t t = 0; t < 2 * kRowBlock; ++t) {
              tile[t] = b[t % 2] * a[(row + t / 2) * order + k] + tile[t];
            }
          }
          LY_UNROLLED for (std::size_t t = 0; t < 2 * kRowBlock; ++t) {
            reinterpret_cast<Floats*>(c + (row + t / 2) * order + strip + column)[t % 2] = tile[t];
          }
        }
      }
    }
  }
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define LY_LOOPS(Set, description, bytes, chains, attributes)                                \
  struct Set {                                                                               \
    using G = Generic<bytes, chains>;                                                        \
    attributes static std::int64_t f32(std::int64_t n) { return G::peak<float>(n); }         \
    attributes static std::int64_t f64(std::int64_t n) { return G::peak<double>(n); }        \
    attributes static Word read(std::span<const Word> from, std::int64_t n) {                \
      return G::read(from, n);                                                               \
    }                                                                                        \
    attributes static void write(std::span<Word> to, Word first, std::int64_t n) {           \
      G::store<false>(to, to.data(), first, 1, n);                                           \
    }                                                                                        \
    attributes static void copy(std::span<Word> to, const Word* from, Word first,            \
                                std::int64_t n) {                                            \
      G::store<true>(to, from, first, 1, n);                                                 \
    }                                                                                        \
    attributes static void update(std::span<Word> words, std::int64_t n) {                   \
      G::store<true>(words, words.data(), 1, 0, n);                                          \
    }                                                                                        \
    attributes static void multiply(const float* a, const float* b, float* c, std::size_t n, \
                                    std::size_t begin, std::size_t end) {                    \
      G::multiply(a, b, c, n, begin, end);                                                   \
    }                                                                                        \
    static constexpr Loops kLoops = {description,                                            \
                                     {f32, G::kAccumulators<float>},                         \
                                     {f64, G::kAccumulators<double>},                        \
                                     read,                                                   \
                                     write,                                                  \
                                     copy,                                                   \
                                     update,                                                 \
                                     multiply};                                              \
  }
// NOLINTEND(bugprone-macro-parentheses)

#if defined(__x86_64__)
LY_LOOPS(Baseline, "SSE2, without FMA", 16, 12, );
LY_LOOPS(Avx, "AVX, without FMA", 32, 12, [[gnu::target("avx")]]);
LY_LOOPS(Avx2, "AVX2 with FMA", 32, 12, [[gnu::target("avx2,fma")]]);
LY_LOOPS(Avx512, "AVX-512", 64, 24, [[gnu::target("avx512f,fma")]]);
#elif defined(__aarch64__)
LY_LOOPS(Baseline, "NEON", 16, 24, );
#else
LY_LOOPS(Baseline, "128-bit vectors", 16, 12, );
#endif

std::vector<Loops> find_loops() {
  std::vector<Loops> loops = {Baseline::kLoops};
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx")) loops.push_back(Avx::kLoops);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    loops.push_back(Avx2::kLoops);
  if (__builtin_cpu_supports("avx512f")) loops.push_back(Avx512::kLoops);
#endif
  return loops;
}

}  // namespace

const std::vector<Loops>& supported_loops() {
  static const std::vector<Loops> loops = find_loops();
  return loops;
}

#if defined(__x86_64__)
// Memory sets the pace, so the narrowest vectors will do.
void stream(std::span<Word> to, const Word* from, Word first, std::int64_t passes) {
  using Words = VectorOf<long long, sizeof(__m128i)>::Type;
  auto* const target = reinterpret_cast<Words*>(to.data());
  const auto* const source = reinterpret_cast<const Words*>(from);
  const std::size_t count = to.size_bytes() / sizeof(Words);
  Words term = Words{} + static_cast<long long>(first);
  for (std::int64_t pass = 0; pass < passes; ++pass, term += 1) {
    for (std::size_t line = 0; line < count; line += 4) {
      LY_UNROLLED for (std::size_t k = line; k < line + 4; ++k) {
        _mm_stream_si128(target + k, source != nullptr ? source[k] + term : term);
      }
    }
    _mm_sfence();
    forget_memory();
  }
}
#else
void stream(std::span<Word>, const Word*, Word, std::int64_t) {
  throw Skipped("the probe has no streaming stores for this processor");
}
#endif

void evict(std::span<const Word> words) {
  constexpr std::size_t kWordsInLine = 8;
#if defined(__x86_64__)
  static const bool has_unordered_flush = [] {
    unsigned a = 0, b = 0, c = 0, d = 0;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) != 0 && (b & bit_CLFLUSHOPT) != 0;
  }();
  for (std::size_t k = 0; k < words.size(); k += kWordsInLine) {
    if (has_unordered_flush) {
      asm volatile("clflushopt %0" : : "m"(words[k]) : "memory");
    } else {
      asm volatile("clflush %0" : : "m"(words[k]) : "memory");
    }
  }
  asm volatile("mfence; lfence" : : : "memory");
#elif defined(__aarch64__)
  for (std::size_t k = 0; k < words.size(); k += kWordsInLine) {
    asm volatile("dc civac, %0" : : "r"(&words[k]) : "memory");
  }
  asm volatile("dsb ish; isb" : : : "memory");
#else
  throw Skipped("the probe cannot evict this processor's caches");
#endif
}

}  // namespace ly::probe
