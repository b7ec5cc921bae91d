#pragma once

// The inner loops of the CPU's cases, in each set of vector instructions.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace ly::probe {

using Word = std::uint64_t;

/// The streams take spans that are aligned to a cache line and a multiple of this long.
constexpr std::size_t kStreamBlockBytes = 512;
/// Multiply-adds that each accumulator makes in one round of a `Peak`.
constexpr std::int64_t kStepsInRound = 4096;
/// Matrices have an order that is a multiple of this, and rows are shared out in fours.
constexpr std::size_t kMatrixBlock = 32;
constexpr std::size_t kRowBlock = 4;

struct Peak {
  /// Each step adds 1 to each accumulator. Returns by how much they all grew together.
  std::int64_t (*run)(std::int64_t rounds);
  int accumulators;  ///< Counting every lane.
};

struct Loops {
  std::string_view name;
  Peak f32;
  Peak f64;

  // Each makes `passes` passes, numbered from `first`.
  /// Returns the sum of all that it read.
  Word (*read)(std::span<const Word> from, std::int64_t passes);
  /// Stores the number of the pass.
  void (*write)(std::span<Word> to, Word first, std::int64_t passes);
  /// Adds the number of the pass on the way, so that no pass is the same as the last.
  void (*copy)(std::span<Word> to, const Word* from, Word first, std::int64_t passes);
  /// Adds 1 in place.
  void (*update)(std::span<Word> words, std::int64_t passes);

  /// Rows `begin` to `end` of `c = a b`. `panels` is b in strips of `kMatrixBlock` columns.
  void (*multiply)(const float* a, const float* panels, float* c, std::size_t order,
                   std::size_t begin, std::size_t end);
};

/// Those that this processor can run, the widest last.
const std::vector<Loops>& supported_loops();
inline const Loops& widest_loops() { return supported_loops().back(); }

/// As `Loops::copy`, or as `write` if `from` is null, with stores that bypass the caches. Throws
/// `Skipped` where there are none.
void stream(std::span<Word> to, const Word* from, Word first, std::int64_t passes);

/// Writes back and drops the memory from every cache. Throws `Skipped` where it cannot.
void evict(std::span<const Word> words);

}  // namespace ly::probe
