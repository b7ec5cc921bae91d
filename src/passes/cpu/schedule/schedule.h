#pragma once

// How one task runs on a CPU, as a plain value. It holds choices only. The proofs that allow them
// are in `TaskAnalysis`, so a schedule can come from the cost model, from text or from a random
// draw, and `problem_with` decides whether it is legal.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "ir/kernel.h"
#include "passes/target.h"

namespace ly::passes {

class TaskAnalysis;

constexpr int kMostLanes = 64;
constexpr int kMostUnrolled = 8;
constexpr int kLongestBlock = 16;
constexpr int kLongestLag = 64;

/// The sizes of a `Tile`. Its rows are along the loop's `strip_axis`, or else those of `loop`.
struct TileSchedule {
  int rows = 0;  ///< How many run together. 0 for no tiles.
  ir::Value loop{};
  int strip = 0;   ///< The most rows that share one filling of the panel.
  int panel = 0;   ///< How many entries that makes for each lane.
  int unroll = 1;  ///< Of the innermost loops.
  /// A launch with fewer rows or columns takes the variant that `keeps_order`, which has no tiles.
  int shortest = 0;

  bool operator==(const TileSchedule&) const = default;
};

struct LoopSchedule {
  int lanes = 1;
  std::size_t axis = 0;  ///< The innermost, along which lanes run. The others keep their order.
  /// An outer axis that is strip-mined: 16 of its rows take turns at each group of lanes.
  std::optional<std::size_t> strip_axis{};
  int unroll = 1;  ///< Of a loop with one lane.

  // For when the loop's tests of independence fail at launch.
  bool tests_groups = false;  ///< Each group of lanes is then tested by itself.
  /// What fails runs in a scalar copy of the body, and not in vector code with one live lane.
  bool has_scalar_fallback = false;

  /// Stores that fill an array bypass the caches, in a launch that outgrows them.
  bool is_non_temporal = false;

  /// Of an inner loop: a run of fewer iterations takes a scalar copy of the body. So does a
  /// wavefront with fewer columns.
  int shortest = 0;

  /// Unless it is 0, the loop is a `Sieve`, and its work has so many lanes.
  int sifted_lanes = 0;
  /// The `if`s and loops at which lanes are refilled, with all those around them; see `Refills`.
  std::set<ir::Value> refills{};

  TileSchedule tile{};

  /// How many iterations at a time an inner loop takes, if it `runs_across_lanes`.
  int block = 1;
  /// The loop is a `Wavefront`, and each lane runs `lag` columns behind the one before it.
  bool is_wavefront = false;
  int lag = 0;

  bool has_tile() const { return tile.rows != 0; }
  bool has_queues() const { return sifted_lanes != 0 || !refills.empty(); }
  bool operator==(const LoopSchedule&) const = default;
};

/// The treatment of one `atomic`.
struct UpdateSchedule {
  /// How threads are kept from one another.
  enum class Memory : std::uint8_t {
    atomic,
    privatized,  ///< Each updates a copy of its own, and the runtime merges them.
    plain,       ///< No other thread reaches the element.
  };
  /// For how long updates go to an accumulator, before one update of memory.
  enum class Accumulator : std::uint8_t { none, chunk, row, inner_loop };

  Memory memory = Memory::atomic;
  Accumulator accumulator = Accumulator::none;
  /// It waits for the end of its block, where the live lanes take turns at all such updates.
  bool is_batched = false;

  bool operator==(const UpdateSchedule&) const = default;
};

/// For the user, by loop.
using Notes = std::map<ir::Value, std::string>;

struct TaskSchedule {
  ThreadPolicy threads = ThreadPolicy::serial;
  int max_threads = 0;  ///< 0 for no limit.
  /// Privatized updates stay near their own row, so the runtime may make them in place, with
  /// threads that take the even chunks and then the odd ones.
  bool is_banded = false;
  std::map<ir::Value, LoopSchedule> loops;  ///< The parallel loop, and each `for` that has lanes.
  std::map<ir::Value, UpdateSchedule> updates;

  // These change no code, and are not printed.
  std::string why_scalar;  ///< For the user.
  Notes why_not;           ///< Where a nest seems made for a schedule that it did not get.
  bool has_rival = false;  ///< For the runtime, which may time the variant that `is_rival`.

  bool operator==(const TaskSchedule&) const = default;
};

/// The schedule that the cost model expects to be fastest.
TaskSchedule choose_schedule(TaskAnalysis& task);

/// Any legal schedule, for tests. Equal seeds give equal ones.
TaskSchedule draw_schedule(TaskAnalysis& task, std::uint64_t seed);

/// Why a schedule could give a wrong answer or cannot be built; empty if it is legal.
std::string problem_with(const TaskSchedule& schedule, TaskAnalysis& task);

/// A line for the threads, each loop and each update. Those are numbered in program order.
std::string print(const TaskSchedule& schedule, const TaskAnalysis& task);

/// A comment for each loop that has tiles or blocks, or that just missed them, for `explain`.
std::string notes_on(const TaskSchedule& schedule, TaskAnalysis& task);

/// Reads what `print` writes. What the text leaves out is scalar or atomic. Throws `Error`.
TaskSchedule parse_schedule(std::string_view text, const TaskAnalysis& task);

/// Rewrites each task by the schedule that `schedule_for` gives. Throws if one is not legal.
void apply_schedules(ir::Kernel& kernel, const Target& target,
                     const std::function<TaskSchedule(TaskAnalysis&)>& schedule_for);

}  // namespace ly::passes
