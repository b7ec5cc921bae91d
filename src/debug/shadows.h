#pragma once

// The memory in which a kernel looks for races, and what it means. Each watched element has a cell
// that names an access to it, and a second cell for the access that this one displaced.

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/array.h"
#include "support/function_ref.h"
#include "support/source_location.h"

namespace ly::debug {

/// The fields of a cell, from its lowest bit.
namespace cell {
/// Accesses of one kind do not race, unless they are `kWrite`. Each value that is the same for all
/// iterations has a kind of its own, for the stores of it.
constexpr std::int64_t kWrite = 0, kRead = 1, kAtomic = 2, kFirstFixedStore = 3, kKinds = 64;
constexpr std::int64_t kMixed = 1 << 6;  ///< Its iteration has also made an access of another kind.
constexpr std::int64_t kShared = 1 << 7;  ///< Another iteration has made one of this kind.
constexpr int kSiteShift = 8;
constexpr std::int64_t kSites = 1 << 12;
/// Iterations are numbered on from loop to loop, so that cells need no clearing.
constexpr int kIterationShift = 20;
constexpr std::int64_t kIterations = std::int64_t{1} << 43;
}  // namespace cell

/// The entries of an array of i64, in which a kernel describes the first race.
namespace finding {
constexpr std::int64_t kIterationsSoFar = 0, kCount = 1, kLoop = 2, kArray = 3;
constexpr std::int64_t kAccesses = 4;  ///< The two, as cells.
constexpr std::int64_t kMostAxes = 32;
constexpr std::int64_t kElement = 6;
constexpr std::int64_t kIndices = kElement + kMostAxes;  ///< Of one iteration, and then the other.
constexpr std::int64_t kSize = kIndices + 2 * kMostAxes;
}  // namespace finding

struct RacePlan {
  struct Watched {
    ir::Array array;
    int slot = 0;  ///< That of its cells. The next is that of its second cells.

    /// Its cells are then row-major. Otherwise they lie as its elements do.
    bool goes_by_index() const { return array.level >= 0 || !array.bits.empty(); }
  };
  struct Site {
    SourceLocation where;
    std::string calls;
  };

  std::string kernel;
  int finding_slot = 0;
  std::vector<Watched> arrays;
  std::vector<Site> sites;
  std::vector<std::vector<std::string>> index_names;  ///< For each loop.
};

class Shadows {
 public:
  explicit Shadows(RacePlan plan);

  /// Fills in the plan's slots and calls `launch`. Throws the race that it found, if any.
  void watch(std::span<std::uint64_t> slots, FunctionRef<void()> launch) const;

 private:
  class Store;

  [[noreturn]] void explain(const std::int64_t* found) const;

  RacePlan plan_;
  std::shared_ptr<Store> store_;
};

}  // namespace ly::debug
