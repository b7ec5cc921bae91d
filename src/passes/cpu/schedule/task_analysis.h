#pragma once

#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <vector>

#include "analysis/lockstep.h"
#include "passes/cpu/schedule/refills.h"
#include "passes/cpu/schedule/schedule.h"
#include "passes/cpu/schedule/sieve.h"
#include "passes/cpu/schedule/tile.h"
#include "passes/cpu/schedule/wavefront.h"

namespace ly::passes {

/// What can be proved of one task, and so which schedules are legal for it. Choosing, drawing,
/// checking and applying a schedule all ask here, and each proof is made once, on first need.
class TaskAnalysis {
 public:
  /// `task` is a `serial` or an `offloaded`.
  TaskAnalysis(analysis::Facts& facts, ir::Value task, const Target& target);

  analysis::Facts& facts;
  const ir::Kernel& kernel;
  const Target& target;
  const ir::Value task;
  const ir::Value parallel;  ///< Nothing in a serial task.
  const analysis::Effects effects;
  ir::Values loops;       ///< Each `parallel` and `for`, in program order.
  ir::Values constructs;  ///< Each `if`, `for` and `while` in the parallel loop, likewise.
  ir::Values updates;     ///< Each `atomic` on data, likewise.

  /// One lane for each iteration, in the order of the source, and an atomic for each update.
  TaskSchedule plainest_schedule() const;

  // Loops.
  analysis::LoopSummary& summary(ir::Value loop);
  const analysis::LockstepPlan& plan(ir::Value loop);
  /// How each value that a `for` carries is reduced. Nothing if its shape rules out lanes.
  const std::optional<std::vector<Combine>>& reductions(ir::Value loop);
  bool may_have_lanes(ir::Value loop);
  /// Whether the axes of the parallel loop may be visited in another order.
  bool may_interchange();
  bool may_strip_mine();
  /// Tests under which one group of lanes may run in lock step although the plan's own have failed.
  /// In them the loop's value stands for the group's first index.
  const std::optional<std::set<analysis::Test>>& group_tests(ir::Value loop,
                                                             const LoopSchedule& schedule);
  bool may_bypass_caches(ir::Value loop, const LoopSchedule& schedule);

  const std::optional<Sieve>& sieve(ir::Value loop);
  bool may_have_lanes(const Sieve& sieve);
  /// Whether the parallel loop's iterations may overtake one another. If its tests fail at launch,
  /// it then needs the variant that `keeps_order`.
  bool may_refill();
  Refills refills(const LoopSchedule& schedule);

  /// What rules out tiles for the parallel loop, whatever its sums are; null if nothing does.
  const char* why_no_tiles();
  /// For the lanes and the rows that a schedule of the parallel loop names.
  const Tile& tile(const LoopSchedule& schedule);

  const std::optional<Wavefront>& wavefront(ir::Value loop);
  /// Whether the iterations of the parallel loop are the tiles of a wavefront, and so its units.
  bool has_panels() const;
  bool may_block(ir::Value loop, const LoopSchedule& schedule);
  /// Whether `inner` runs in blocks, given the schedule of a loop with lanes.
  bool is_blocked(ir::Value inner, ir::Value loop, const LoopSchedule& schedule);

  /// Whether a launch of `kOrderedIterations` or fewer needs the variant that `keeps_order`.
  bool must_be_long();

  // Threads.
  /// Any later `ThreadPolicy` keeps more order, and is legal too.
  ThreadPolicy loosest_threads();
  /// 0 for none.
  int thread_limit();
  bool has_one_thread(const TaskSchedule& schedule) const {
    return !parallel || target.one_thread || schedule.max_threads == 1;
  }

  // Updates.
  analysis::Contention among_threads(ir::Value update);
  /// The loop around an update that has lanes, if any.
  ir::Value lane_loop_of(ir::Value update, const TaskSchedule& schedule) const;
  analysis::Contention among_lanes(ir::Value update, const TaskSchedule& schedule);
  bool may_privatize(ir::Value update);
  bool may_accumulate(ir::Value update, UpdateSchedule::Accumulator accumulator,
                      const TaskSchedule& schedule);
  /// The most that the slowest index differs between two iterations whose privatized updates meet.
  /// Nothing if the schedule cannot be banded.
  std::optional<std::int64_t> band_width(const TaskSchedule& schedule);

 private:
  bool is_declared_unordered() const;
  bool may_interleave() const;

  std::map<ir::Value, analysis::LoopSummary> summaries_;
  std::map<ir::Value, analysis::LockstepPlan> plans_;
  std::map<ir::Value, std::optional<std::vector<Combine>>> reductions_;
  std::map<ir::Value, std::optional<Sieve>> sieves_;
  std::map<std::pair<std::size_t, ir::Value>, Tile> tiles_;  // By the lanes' axis and the row.
  std::map<ir::Value, std::optional<Wavefront>> wavefronts_;
  std::map<std::tuple<ir::Value, std::size_t, int>, std::optional<std::set<analysis::Test>>>
      group_tests_;
};

}  // namespace ly::passes
