// The cost model's choice of a schedule. Lanes run along an axis of the parallel loop, or along the
// independent serial loops that are contiguous in memory. Each update gets the cheapest treatment
// that is legal.

#include <algorithm>
#include <set>

#include "analysis/cost.h"
#include "ir/views.h"
#include "passes/cpu/schedule/task_analysis.h"
#include "passes/cpu/schedule/width.h"

namespace ly::passes {
namespace {

using namespace ir;
using analysis::Contention;
using analysis::LockstepPlan;
using analysis::LoopSummary;
using analysis::Site;

constexpr std::int64_t kShortestInnerLoop = 8;
/// Counting would cost as much as a scalar body of this size, such as a histogram's.
constexpr std::int64_t kLargestUnrolled = 5;
/// Vector code with one live lane is several times slower, but adds nothing to the compile time.
constexpr std::int64_t kLargestWithScalarFallback = 64;

/// The unit of what an access costs for each lane.
constexpr double kGather = 1;

class Chooser {
 public:
  explicit Chooser(TaskAnalysis& task)
      : task_(task),
        k_(task.kernel),
        machine_(task.target.machine),
        schedule_(task.plainest_schedule()) {}

  TaskSchedule run() {
    schedule_.threads = task_.loosest_threads();
    schedule_.max_threads = task_.thread_limit();
    if (task_.parallel) {
      choose_parallel(task_.parallel);
    } else {
      find_inner_loops(k_[task_.task].body());
    }
    schedule_.loops.merge(inner_loops_);
    for (auto& [loop, own] : schedule_.loops) choose_versions(loop, own);
    for (auto& [update, own] : schedule_.updates) own = treatment_of(update);
    schedule_.is_banded = task_.band_width(schedule_).has_value();
    return std::move(schedule_);
  }

 private:
  // What memory costs.

  double access_cost(const Site& site, Value index, LoopSummary& loop) const {
    const auto stride = loop.stride_of(site, index);
    if (!stride || *stride > machine_.largest_interleaving) return kGather;
    return *stride > 1 ? machine_.interleaving_cost : 0;
  }

  double memory_cost(LoopSummary& loop, Value index, Value within) const {
    double cost = 0;
    for (const Site& site : loop.accesses) {
      if (task_.facts.positions.is_inside(site.value, within)) {
        cost += site.repeats * access_cost(site, index, loop);
      }
    }
    return cost;
  }

  int width(LoopSummary& loop, const LockstepPlan& plan, Value index) const {
    return task_.target.lanes != 0 ? task_.target.lanes : lanes_for(loop, plan, index, machine_);
  }

  // Inner loops.

  void try_inner_loop(Value v) {
    if (analysis::trip_count(k_, k_[v]).value_or(kShortestInnerLoop) < kShortestInnerLoop ||
        !task_.reductions(v)) {
      return;
    }
    LoopSummary& loop = task_.summary(v);
    const Value index = For{k_[v]}.index();
    const auto moves_along = [&](const Site& site) {
      return loop.stride_of(site, index) != 0 && access_cost(site, index, loop) < kGather;
    };
    if (std::ranges::none_of(loop.accesses, moves_along) || !task_.may_have_lanes(v)) return;
    if (const int lanes = width(loop, task_.plan(v), index); lanes > 1)
      inner_loops_[v].lanes = lanes;
  }

  void find_inner_loops(const Block& block) {
    for (const Value v : block.body) {
      const std::size_t before = inner_loops_.size();
      for (const Block& region : k_[v].regions) find_inner_loops(region);
      if (k_[v].op == Op::for_ && inner_loops_.size() == before) try_inner_loop(v);
    }
  }

  // Lists tend to be short. Lanes along one pay for a single register, and only if it is the
  // iteration's one list, such as its neighbours, and the work on each entry is more than a gather.
  void drop_ragged_loops(LoopSummary& loop, bool is_mostly_gathers) {
    const Values& outermost = k_[loop.loop].body().body;
    for (auto& [inner, own] : inner_loops_) {
      if (!loop.is_ragged(k_[inner])) continue;
      const bool pays = !is_mostly_gathers && std::ranges::count(outermost, inner) != 0;
      own.lanes = pays ? std::min(own.lanes, machine_.vector_bits / 32) : 1;
    }
    std::erase_if(inner_loops_, [](const auto& entry) { return entry.second.lanes == 1; });
  }

  bool inner_loops_win(LoopSummary& outer, Value index) const {
    double saved = 0;
    for (const auto& entry : inner_loops_) {
      const Value inner = entry.first;
      saved += memory_cost(outer, index, inner) - memory_cost(outer, For{k_[inner]}.index(), inner);
    }
    return saved > 0;
  }

  // The parallel loop.

  std::size_t cheapest_axis(LoopSummary& loop) const {
    std::size_t best = loop.indices.size() - 1;
    for (std::size_t axis = best; task_.may_interchange() && axis-- > 0;) {
      if (memory_cost(loop, loop.indices[axis], loop.loop) <
          memory_cost(loop, loop.indices[best], loop.loop) / 2) {
        best = axis;
      }
    }
    return best;
  }

  /// Adds the scatters whose lanes either step through memory or share one element. The gradient of
  /// a read that many iterations share is one: `w[k] +=` in an inner loop, or `x[i] +=` beside
  /// `x[j] +=` in a loop over pairs.
  void find_regular_scatters(LoopSummary& loop, Value lane_index) {
    for (const Site& site : loop.accesses) {
      const auto contention = outer_.contention.find(site.value);
      if (contention == outer_.contention.end() || contention->second != Contention::scatter)
        continue;
      bool is_regular = true;
      for (std::size_t axis = 0; axis < site.indices.size(); ++axis) {
        const auto& form = site.forms[axis];
        const bool follows_lanes = form && form->strides.size() == 1 &&
                                   form->strides.contains(lane_index) &&
                                   access_cost(site, lane_index, loop) < kGather;
        is_regular &= follows_lanes || loop.usual_step(site.indices[axis], lane_index) == 0;
      }
      if (is_regular) outer_.conflict_free.insert(site.value);
    }
  }

  /// Whether nearly all of the body's work would be done a lane at a time anyway.
  bool is_mostly_per_lane(LoopSummary& loop, Value lane_index) const {
    double saved = analysis::run_time(k_, k_[loop.loop].body()).count;
    for (const Site& site : loop.accesses) {
      const auto contention = outer_.contention.find(site.value);
      const bool scatters =
          contention != outer_.contention.end() && contention->second == Contention::scatter;
      if (outer_.deferred.contains(site.value) ||
          (scatters && !outer_.conflict_free.contains(site.value))) {
        saved -= site.repeats * (info(k_[site.value].op).cost + machine_.per_lane_cycles);
      } else if (site.in_ragged_loop && !loop.stride_of(site, lane_index)) {
        saved -= site.repeats * machine_.divergent_gather_cycles;
      }
    }
    return saved <= 0;
  }

  /// Whether the next row wants the lines that a group of lanes has just fetched: for a transposed
  /// access, or for one that an inner loop makes alike in each row, as in a product of matrices.
  bool rows_share_lines(LoopSummary& loop, Value row, Value lane_index) const {
    return std::ranges::any_of(loop.accesses, [&](const Site& site) {
      const Array& array = k_.array_of(k_[site.value]);
      const auto is_known = [](const Axis& axis) { return axis.extent.is_known(); };
      if (std::ranges::all_of(array.axes, is_known) && array.size() <= machine_.resident_elements) {
        return false;
      }
      const auto across_rows = loop.stride_of(site, row);
      if (!site.is_affine() || !across_rows || *across_rows > 4) return false;
      if (*across_rows > 0) return access_cost(site, lane_index, loop) == kGather;
      return site.in_inner_loop && loop.stride_of(site, lane_index) != 0;
    });
  }

  std::string why_scalar(LoopSummary& loop, Value lane_index, int lanes) const {
    const int forced = task_.target.lanes;
    if (!task_.may_have_lanes(loop.loop)) return outer_.reason;
    if (lanes == 1) return forced == 1 ? "one lane was asked for" : "it is too short";
    if (forced == 0 && is_mostly_per_lane(loop, lane_index)) {
      return "nearly all of its work is accesses that would go a lane at a time";
    }
    return {};
  }

  void choose_parallel(Value v) {
    LoopSummary& loop = task_.summary(v);
    LoopSchedule& own = schedule_.loops[v];
    outer_ = task_.plan(v);
    own.axis = cheapest_axis(loop);
    const Value index = loop.indices[own.axis];
    find_regular_scatters(loop, index);
    const int lanes = width(loop, outer_, index);
    schedule_.why_scalar = why_scalar(loop, index, lanes);
    const bool is_scalar = !schedule_.why_scalar.empty();

    find_inner_loops(k_[v].body());
    if (task_.target.lanes == 0) drop_ragged_loops(loop, is_scalar);
    if (is_scalar || inner_loops_win(loop, index)) return;
    inner_loops_.clear();
    own.lanes = lanes;
    for (std::size_t axis = 0; task_.may_strip_mine() && axis < loop.indices.size(); ++axis) {
      if (axis != own.axis && rows_share_lines(loop, loop.indices[axis], index))
        own.strip_axis = axis;
    }
  }

  // What follows from the lanes.

  void choose_versions(Value loop, LoopSchedule& own) const {
    const std::int64_t size = analysis::code_size(k_, k_[loop].body());
    if (own.lanes == 1) {
      own.unroll = size <= kLargestUnrolled ? kMostUnrolled : 1;
      return;
    }
    own.tests_groups = task_.group_tests(loop, own).has_value();
    own.has_scalar_fallback = !task_.plan(loop).tests.empty() && size <= kLargestWithScalarFallback;
    own.is_non_temporal = task_.may_bypass_caches(loop, own);
  }

  UpdateSchedule treatment_of(Value update) const {
    using Memory = UpdateSchedule::Memory;
    using enum UpdateSchedule::Accumulator;
    UpdateSchedule own;
    if (task_.has_one_thread(schedule_) || task_.among_threads(update) == Contention::none) {
      own.memory = Memory::plain;
    } else if (!task_.target.fallbacks.atomic_scatter && task_.may_privatize(update)) {
      own.memory = Memory::privatized;
    }
    for (const auto accumulator : {chunk, row, inner_loop}) {
      if (!task_.may_accumulate(update, accumulator, schedule_)) continue;
      own.accumulator = accumulator;
      return own;
    }
    if (task_.among_lanes(update, schedule_) == Contention::scatter) {
      const Value loop = task_.lane_loop_of(update, schedule_);
      const LockstepPlan& plan = loop == task_.parallel ? outer_ : task_.plan(loop);
      own.is_batched = own.memory == Memory::atomic || !plan.conflict_free.contains(update);
    }
    return own;
  }

  TaskAnalysis& task_;
  const Kernel& k_;
  const MachineModel& machine_;
  TaskSchedule schedule_;
  std::map<Value, LoopSchedule> inner_loops_;  // The candidates for lanes.
  LockstepPlan outer_;  // The parallel loop's, with the scatters that are regular along its lanes.
};

}  // namespace

TaskSchedule choose_schedule(TaskAnalysis& task) { return Chooser(task).run(); }

}  // namespace ly::passes
