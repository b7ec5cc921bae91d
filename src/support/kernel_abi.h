#pragma once

// The contract between generated code and the runtime. It mentions neither IR nor LLVM. Its numbers
// are in liangyi_contract.h, which the runtime of exported kernels shares.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "support/liangyi_contract.h"
#include "support/scalar.h"
#include "support/source_location.h"

namespace ly {

// A launch passes one array of 8-byte slots: scalar arguments (as `Bits`), buffer addresses, and
// run-time extents and strides (as int64). Code holds no addresses of its own.

/// The address of the launch's scratch buffer. Result `k` is at byte `8 * k`; values that cross
/// tasks follow. It is aligned to 8 bytes and need not be zeroed.
constexpr int kScratchSlot = LY_SCRATCH_SLOT;
/// 64 well-mixed bits, derived from the random seed and the number of the launch.
constexpr int kSeedSlot = LY_SEED_SLOT;
constexpr int kFirstFreeSlot = LY_FIRST_FREE_SLOT;

/// The least padding at both ends of a buffer that is called padded. Vector code may read it.
constexpr std::int64_t kBufferPadding = LY_BUFFER_PADDING;
/// An array whose offsets reach this many elements is `wide`.
constexpr std::int64_t kWideOffset = LY_WIDE_OFFSET;

/// What a `print` or a `fail` instruction says.
struct Message {
  /// Literal text, then one value unless `type` is `none`.
  struct Piece {
    std::string text;
    Scalar type = Scalar::none;
    std::string format;  ///< printf style, with no length modifier, such as "%8.3f" or "%d".

    bool operator==(const Piece&) const = default;
  };

  bool is_failure = false;  ///< Raised after the kernel ends, and not printed.
  std::vector<Piece> pieces;
  SourceLocation where;
  bool is_notice = false;  ///< A failure that only draws a warning, once for each line.
  std::string checked{};   ///< If it is about an index out of range, what was indexed.

  bool operator==(const Message&) const = default;
};

/// The ways in which a kernel is compiled again for a launch that its fastest code does not suit.
/// Tasks keep their numbers and their scratch, so a launch may take any one from such a variant.
struct Fallbacks {
  bool atomic_scatter = false;   ///< Scatters use atomics, and no private copies.
  bool checks_in_loops = false;  ///< No index is tested at launch.
  bool keeps_order = false;      ///< No loop's iterations are interleaved.
  bool is_rival = false;         ///< A task that `has_rival` gets that schedule.
  /// A task that `may_be_banded` keeps its stores in the caches. One more task comes last, which
  /// only describes those; see sweep_abi.h.
  bool is_banded = false;

  bool operator==(const Fallbacks&) const = default;
};

/// What generated code can ask of the runtime. It calls from any thread.
struct Host {
  /// Delivers message number `message`, with one entry of `values` for each typed piece.
  void (*report)(Host* host, std::int32_t message, const Bits* values);
};

/// Runs the units of work `begin` to `end` of a task. A serial task ignores the two.
using RunFunction = void (*)(const std::uint64_t* slots, Host* host, std::int64_t begin,
                             std::int64_t end);

/// Sizes a parallel task just before it runs, writing `measure_count(scatters)` numbers.
using MeasureFunction = void (*)(const std::uint64_t* slots, Host* host, std::int64_t* out);

constexpr std::size_t kMeasureUnits = LY_UNITS;  ///< Units of work; 0 when there is nothing to do.
/// In place of the units: an index may leave its array, and this code would not test it.
constexpr std::int64_t kNeedsChecks = -1;
/// Likewise: the loop is so short that it must run in order, and this code would interleave it.
constexpr std::int64_t kNeedsOrder = -2;
constexpr std::size_t kMeasureIterations = LY_ITERATIONS;  ///< Iterations of the source loop.
constexpr std::size_t kMeasureOneThread =
    LY_ONE_THREAD;  ///< Non-zero: run in order, on one thread.
/// Then, for each scatter target, the first byte that it may update and the end, both counted from
/// the address in its `shared_slot`. The first is negative for a reversed array.
constexpr std::size_t kMeasureHeader = LY_SCATTER_RANGES;
/// Last, if there are any targets: units that lie this far apart, or further, update no element in
/// common. It is 0 when there is no such distance.
constexpr std::size_t measure_reach(std::size_t scatters) { return kMeasureHeader + 2 * scatters; }
constexpr std::size_t measure_count(std::size_t scatters) {
  return scatters == 0 ? kMeasureHeader : measure_reach(scatters) + 1;
}

/// How a task's units may be shared among threads.
enum class ThreadPolicy : std::uint8_t {
  serial = LY_SERIAL,      ///< One call.
  balanced = LY_BALANCED,  ///< Any chunks, in any order.
  /// As `balanced`, but a loop of `kOrderedIterations` or fewer runs in order on one thread.
  ordered_when_short = LY_ORDERED_WHEN_SHORT,
  /// One contiguous block a thread, each of `kOrderedIterations` or more and run in order.
  blocks = LY_BLOCKS,
};

constexpr std::int64_t kOrderedIterations = LY_ORDERED_ITERATIONS;

/// Memory that a task updates with plain, non-atomic code through `private_slot`. The runtime puts
/// the address from `shared_slot` there for one thread. Every other thread gets the (equally
/// biased) address of a padded copy of the measured bytes, filled with the identity, and elements
/// that differ from the identity are merged afterwards. Other elements must not be rewritten with
/// arithmetic: they may belong to another field.
struct ScatterTarget {
  int shared_slot = 0;
  int private_slot = 0;
  Scalar element = Scalar::none;
  Combine combine = Combine::none;
  std::int64_t updates_per_iteration = 1;  ///< An estimate.
  /// Not 0 for a pool, whose end moves while the task runs, up to this byte. It is measured again
  /// before merging. Zero bits serve as its identity, so that unused pages are never touched.
  std::int64_t farthest_end = 0;

  bool operator==(const ScatterTarget&) const = default;
};

struct TaskInfo {
  ThreadPolicy policy = ThreadPolicy::serial;
  int lanes = 1;
  int max_threads = 0;  ///< From `loop_config(parallelize=...)`; 0 for no limit.
  /// A rough count of cycles for one unit. Inner loops of unknown length make it a guess.
  std::int64_t cost_per_unit = 1;
  bool cost_is_guess = false;
  bool recurses = false;   ///< It calls a function that recurses, and so needs a deep stack.
  bool has_rival = false;  ///< Its data decide whether another schedule would be faster.
  std::vector<ScatterTarget> scatters;
  SourceLocation where;
  /// Its units may run in any order, between those of other tasks, and give the same bits.
  bool may_be_banded = false;
  std::int64_t bytes_per_iteration = 0;  ///< If so, an estimate of the memory that is new to each.
  std::int64_t sweep_at = 0;             ///< In a variant that `is_banded`; see sweep_abi.h.
  /// Not 0 for a wavefront, whose units are tiles, row by row. The runtime puts the most panels of
  /// columns that it wants in this slot. A tile may run once those above it and to its left have.
  int panels_slot = 0;
};

/// All that a launch must know of a compiled kernel, apart from its code and its parameters.
struct KernelInfo {
  std::string name;
  int slot_count = kFirstFreeSlot;  ///< The compiler adds slots after those of the front end.
  std::int64_t scratch_bytes = 0;
  std::vector<Scalar> results;
  std::vector<Message> messages;
  std::vector<TaskInfo> tasks;
};

}  // namespace ly
