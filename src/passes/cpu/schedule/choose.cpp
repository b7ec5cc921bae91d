// The cost model's choice of a schedule. Lanes run along an axis of the parallel loop, or along the
// independent serial loops that are contiguous in memory. Each update gets the cheapest treatment
// that is legal.

#include <algorithm>

#include "analysis/cost.h"
#include "ir/views.h"
#include "passes/cpu/schedule/choose_queues.h"
#include "passes/cpu/schedule/choose_rows.h"
#include "passes/cpu/schedule/choose_tile.h"
#include "passes/cpu/schedule/inner_lanes.h"
#include "passes/cpu/schedule/lane_costs.h"
#include "passes/cpu/schedule/task_analysis.h"
#include "passes/cpu/schedule/width.h"

namespace ly::passes {
namespace {

using namespace ir;
using analysis::Contention;
using analysis::LockstepPlan;
using analysis::LoopSummary;
using analysis::Site;

/// Counting would cost as much as a scalar body of this size, such as a histogram's.
constexpr std::int64_t kLargestUnrolled = 5;
/// Vector code with one live lane is several times slower, but adds nothing to the compile time.
constexpr std::int64_t kLargestWithScalarFallback = 64;

/// The cycles that a load waits when each lane walks a list of its own, which scalar code would
/// read as one stream.
constexpr double kLostPrefetch = 2;

constexpr const char* kMostlyPerLane =
    "nearly all of its work is accesses that would go a lane at a time";

bool has_lanes(const TaskSchedule& schedule) {
  return std::ranges::any_of(schedule.loops,
                             [](const auto& entry) { return entry.second.lanes > 1; });
}

class Chooser {
 public:
  Chooser(TaskAnalysis& task, Leaning leaning)
      : task_(task),
        leaning_(leaning),
        costs_(task, leaning),
        k_(task.kernel),
        machine_(task.target.machine),
        schedule_(task.plainest_schedule()) {}

  TaskSchedule run() {
    schedule_.threads = task_.loosest_threads();
    schedule_.max_threads = task_.thread_limit();
    if (task_.parallel) {
      choose_parallel(task_.parallel);
      if (is_mostly_atomics()) schedule_.max_threads = 1;
    } else {
      schedule_.loops = choose_serial_lanes(task_, costs_);
    }
    choose_wavefronts(task_, costs_, schedule_);
    for (auto& [loop, own] : schedule_.loops) choose_versions(loop, own);
    for (auto& [update, own] : schedule_.updates) own = treatment_of(update);
    schedule_.is_banded = task_.band_width(schedule_).has_value();
    schedule_.has_rival = task_.parallel && leaning_ == Leaning::none && is_in_doubt();
    return std::move(schedule_);
  }

 private:
  // The parallel loop.

  std::size_t cheapest_axis(LoopSummary& loop) const {
    std::size_t best = loop.indices.size() - 1;
    for (std::size_t axis = best; task_.may_interchange() && axis-- > 0;) {
      if (costs_.memory_cost(loop, loop.indices[axis], loop.loop) <
          costs_.memory_cost(loop, loop.indices[best], loop.loop) / 2) {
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
                                   costs_.access_cost(site, lane_index, loop) < kGather;
        is_regular &= follows_lanes || loop.usual_step(site.indices[axis], lane_index) == 0;
      }
      if (is_regular) outer_.conflict_free.insert(site.value);
    }
  }

  /// Whether nearly all of the body's work would be done a lane at a time anyway.
  bool is_mostly_per_lane(LoopSummary& loop, Value lane_index) const {
    const Block& body = k_[loop.loop].body();
    const Block lists{.body = own_lists(loop)};
    // About half of the lanes are idle in a list.
    double saved = analysis::run_time(k_, body).count -
                   2 * analysis::run_time(k_, lists).count / lanes_in_register(k_, body, machine_);
    for (const Site& site : loop.accesses) {
      const auto contention = outer_.contention.find(site.value);
      const bool scatters =
          contention != outer_.contention.end() &&
          (contention->second == Contention::scatter ||
           (contention->second == Contention::unknown && outer_.tier == Tier::interleaved));
      if (outer_.deferred.contains(site.value) ||
          (scatters && !outer_.conflict_free.contains(site.value))) {
        saved -= site.repeats * (info(k_[site.value].op).cost + machine_.per_lane_cycles);
      } else if (site.list && !loop.stride_of(site, lane_index)) {
        saved -= site.repeats * machine_.divergent_gather_cycles;
        if (is_own_stream(loop, site)) {
          saved -= site.repeats * kLostPrefetch;
        }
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
      if (*across_rows > 0) return costs_.access_cost(site, lane_index, loop) == kGather;
      return site.in_inner_loop && loop.stride_of(site, lane_index) != 0;
    });
  }

  std::string why_scalar(LoopSummary& loop, Value lane_index, int lanes) const {
    const int forced = costs_.asked_of(loop.loop);
    if (!task_.may_have_lanes(loop.loop)) return outer_.reason;
    if (leaning_ == Leaning::scalar)
      return "this is a rival, to be timed against the code with lanes";
    if (lanes == 1) return forced == 1 ? "one lane was asked for" : "it is too short";
    if (forced == 0 && leaning_ == Leaning::none && is_mostly_per_lane(loop, lane_index)) {
      return kMostlyPerLane;
    }
    return {};
  }

  void choose_parallel(Value v) {
    LoopSummary& loop = task_.summary(v);
    LoopSchedule& own = schedule_.loops[v];
    outer_ = task_.plan(v);
    if (auto tiled =
            leaning_ == Leaning::none ? choose_tile(task_, schedule_.why_not) : std::nullopt) {
      own = std::move(*tiled);
      return find_regular_scatters(loop, loop.indices[own.axis]);
    }
    own.axis = cheapest_axis(loop);
    const Value index = loop.indices[own.axis];
    find_regular_scatters(loop, index);
    const int lanes = costs_.width(loop, outer_, index);
    schedule_.why_scalar = why_scalar(loop, index, lanes);
    const bool is_scalar = !schedule_.why_scalar.empty();

    if (leaning_ == Leaning::none && (is_scalar || !costs_.has_own_lanes(v))) {
      LoopSchedules inner = choose_inner_lanes(task_, costs_, is_scalar ? Value{} : index);
      if (!inner.empty()) return schedule_.loops.merge(inner);
    }
    if (is_scalar) return;
    own.lanes = lanes;
    own.refills = choose_refills(task_, own);
    if (own.has_queues()) return;
    for (std::size_t axis = 0; task_.may_strip_mine() && axis < loop.indices.size(); ++axis) {
      if (axis != own.axis && rows_share_lines(loop, loop.indices[axis], index))
        own.strip_axis = axis;
    }
  }

  /// An atomic on a float is a loop of compare-and-swap. Where those are nearly all that a loop
  /// does, threads would not earn back what plain updates save.
  bool is_mostly_atomics() const {
    const Block& body = k_[task_.parallel].body();
    const auto is_slow = [&](Value v) {
      return k_[v].op == Op::atomic && is_float(k_.type(v).scalar) &&
             task_.among_threads(v) == Contention::unknown;
    };
    const auto count = static_cast<double>(std::ranges::count_if(body.body, is_slow));
    const double rest =
        analysis::run_time(k_, body).count / schedule_.loops.at(task_.parallel).lanes;
    return count * machine_.per_lane_cycles > rest;
  }

  /// Whether the data decide between lanes and scalar code: how many lanes stay busy, and what
  /// their gathers find in the caches. An iteration's own sums must not depend on the outcome.
  bool is_in_doubt() const {
    const auto is_asked = [&](Value loop) { return costs_.asked_of(loop) != 0; };
    const auto may_regroup_reals = [&](const auto& entry) {
      const auto is_real = [&](Value v) { return is_float(k_.type(v).scalar); };
      return entry.second.sifted_lanes != 1 &&
             std::ranges::any_of(k_[entry.first].results, is_real);
    };
    const auto is_regular = [](const auto& entry) {
      return entry.second.has_tile() || entry.second.is_wavefront;
    };
    if (std::ranges::any_of(schedule_.loops, is_regular)) return false;
    if (task_.target.deterministic || std::ranges::any_of(task_.loops, is_asked) ||
        std::ranges::any_of(schedule_.loops, may_regroup_reals)) {
      return false;
    }
    if (!has_lanes(schedule_)) return schedule_.why_scalar == kMostlyPerLane;
    LoopSummary& loop = task_.summary(task_.parallel);
    const Value index = loop.indices[schedule_.loops.at(task_.parallel).axis];
    const auto gathers = [&](const Site& site) {
      return costs_.access_cost(site, index, loop) == kGather;
    };
    return analysis::run_time(k_, k_[task_.parallel].body()).is_guess ||
           std::ranges::any_of(loop.accesses, gathers);
  }

  // What follows from the lanes.

  void choose_versions(Value loop, LoopSchedule& own) const {
    const std::int64_t size = analysis::code_size(k_, k_[loop].body());
    if (own.lanes == 1) {
      own.unroll = size <= kLargestUnrolled ? kMostUnrolled : 1;
      return;
    }
    if (own.has_queues() || own.is_wavefront) return;
    choose_block(task_, costs_, loop, own);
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
      own.is_batched =
          own.memory == Memory::atomic || schedule_.loops.at(loop).has_queues() ||
          !(loop == task_.parallel ? outer_ : task_.plan(loop)).conflict_free.contains(update);
    }
    return own;
  }

  TaskAnalysis& task_;
  Leaning leaning_;
  LaneCosts costs_;
  const Kernel& k_;
  const MachineModel& machine_;
  TaskSchedule schedule_;
  LockstepPlan outer_;  // The parallel loop's, with the scatters that are regular along its lanes.
};

}  // namespace

TaskSchedule choose_schedule(TaskAnalysis& task) {
  TaskSchedule first = Chooser(task, Leaning::none).run();
  if (!first.has_rival || !task.target.fallbacks.is_rival) return first;
  return Chooser(task, has_lanes(first) ? Leaning::scalar : Leaning::lanes).run();
}

}  // namespace ly::passes
