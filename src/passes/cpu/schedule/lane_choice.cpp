#include "passes/cpu/schedule/lane_choice.h"

#include <algorithm>

#include "analysis/cost.h"
#include "analysis/reductions.h"
#include "passes/cpu/schedule/width.h"

namespace ly::analysis {

using namespace ir;

namespace {

constexpr std::int64_t kShortestInnerLoop = 8;

// What an access costs for each lane, relative to a gather.
constexpr double kContiguous = 0;
constexpr double kInterleaved = 0.25;
constexpr double kGathered = 1;

class Chooser {
 public:
  Chooser(Facts& facts, VectorUnit unit) : facts_(facts), k_(facts.kernel), unit_(unit) {}

  LoopChoices run(const Block& task) {
    const bool is_parallel = !task.body.empty() && k_[task.body.back()].op == Op::parallel;
    if (is_parallel) {
      choose_parallel(task.body.back());
    } else {
      find_inner_loops(task);
    }
    return std::move(choices_);
  }

 private:
  double access_cost(const Site& site, Value index, LoopSummary& loop) const {
    const auto stride = loop.stride_of(site, index);
    return !stride || *stride > 16 ? kGathered : *stride > 1 ? kInterleaved : kContiguous;
  }

  double memory_cost(LoopSummary& loop, Value index, Value within) const {
    double cost = 0;
    for (const Site& site : loop.accesses) {
      if (facts_.positions.is_inside(site.value, within)) {
        cost += site.repeats * access_cost(site, index, loop);
      }
    }
    return cost;
  }

  void choose_width(LoopSummary& loop, LoopChoice& choice) const {
    const Value index = loop.indices[choice.axis];
    choice.lanes = unit_.forced_lanes != 0 ? unit_.forced_lanes
                                           : lanes_for(loop, choice.plan, index, unit_.bits);
    const LockstepPlan& plan = choice.plan;
    if (plan.tier != Tier::tested || !plan.keys.empty() || choice.lanes == 1) return;
    LoopSummary group(facts_, loop.loop, index, choice.lanes);
    LockstepPlan within = plan_lockstep(group);
    const auto still_holds = [&](const auto& entry) {
      return entry.second != Contention::none || within.contention.at(entry.first) == entry.second;
    };
    if (within.tier <= Tier::tested && within.keys.empty() && within.tests != plan.tests &&
        std::ranges::all_of(plan.contention, still_holds)) {
      choice.group_tests = std::move(within.tests);
    }
  }

  /// Whether the next row wants the lines that a group of lanes has just fetched: for a transposed
  /// access, or for one that an inner loop makes alike in each row, as in a product of matrices.
  bool rows_share_lines(LoopSummary& loop, Value row, Value lane_index) const {
    return std::ranges::any_of(loop.accesses, [&](const Site& site) {
      constexpr std::int64_t kCachedAnyway = 65536;  // Elements.
      const Array& array = k_.array_of(k_[site.value]);
      const auto is_known = [](const Axis& axis) { return axis.extent.is_known(); };
      if (std::ranges::all_of(array.axes, is_known) && array.size() <= kCachedAnyway) return false;
      const auto across_rows = loop.stride_of(site, row);
      if (!site.is_affine() || !across_rows || *across_rows > 4) return false;
      if (*across_rows > 0) return access_cost(site, lane_index, loop) == kGathered;
      return site.in_inner_loop && loop.stride_of(site, lane_index) != 0;
    });
  }

  bool has_fit_shape(Value v) const {
    const Inst& loop = k_[v];
    if (!k_.is_integer(loop.regions[0].yields[0], 1) || !k_.is_integer(loop.args[2], 1) ||
        trip_count(k_, loop).value_or(kShortestInnerLoop) < kShortestInnerLoop) {
      return false;
    }
    bool fit = true;
    walk(k_, loop.regions[0], [&](Value, const Inst& inst) {
      if (inst.op == Op::set) fit &= facts_.positions.is_inside(inst.args[0], v);
    });
    return fit;
  }

  bool keeps_order(const LockstepPlan& plan) const {
    return plan.tier <= Tier::tested && plan.keys.empty() &&
           std::ranges::all_of(plan.contention, [&](const auto& entry) {
             const Inst& atomic = k_[entry.first];
             return entry.second == Contention::none || may_regroup(atomic, atomic.combine);
           });
  }

  void try_inner_loop(Value v) {
    auto reductions = has_fit_shape(v) ? reductions_of(k_, k_[v]) : std::nullopt;
    if (!reductions) return;
    LoopChoice choice;
    choice.reductions = std::move(*reductions);
    LoopSummary loop(facts_, v);
    const auto moves_along = [&](const Site& site) {
      return loop.stride_of(site, loop.indices[0]) != 0 &&
             access_cost(site, loop.indices[0], loop) < kGathered;
    };
    if (std::ranges::none_of(loop.accesses, moves_along)) return;
    choice.plan = plan_lockstep(loop);
    choose_width(loop, choice);
    if (choice.lanes > 1 && keeps_order(choice.plan)) choices_[v] = std::move(choice);
  }

  void find_inner_loops(const Block& block) {
    for (const Value v : block.body) {
      const std::size_t before = choices_.size();
      for (const Block& region : k_[v].regions) find_inner_loops(region);
      if (k_[v].op == Op::for_ && choices_.size() == before) try_inner_loop(v);
    }
  }

  bool inner_loops_win(LoopSummary& outer, Value index) const {
    double saved = 0;
    for (const auto& entry : choices_) {
      const Inst& inner = k_[entry.first];
      saved += memory_cost(outer, index, entry.first) -
               memory_cost(outer, inner.regions[0].params[0], entry.first);
    }
    return saved > 0;
  }

  /// Whether nearly all of the body's work would be done a lane at a time anyway.
  bool is_mostly_per_lane(LoopSummary& loop, const LoopChoice& choice) const {
    constexpr double kOverheadPerEffect = 2;
    constexpr double kRaggedGather = 4;  // It is also made for the lanes that have finished.
    const LockstepPlan& plan = choice.plan;
    double saved = run_time(k_, k_[loop.loop].regions[0]).count;
    for (const Site& site : loop.accesses) {
      const auto contention = plan.contention.find(site.value);
      if (plan.deferred.contains(site.value) ||
          (contention != plan.contention.end() && contention->second == Contention::scatter &&
           !plan.spread.contains(site.value))) {
        saved -= site.repeats * (info(k_[site.value].op).cost + kOverheadPerEffect);
      } else if (site.in_ragged_loop && !loop.stride_of(site, loop.indices[choice.axis])) {
        saved -= site.repeats * kRaggedGather;
      }
    }
    return saved <= 0;
  }

  // The gradient of a read that many iterations share is such a scatter: `w[k] +=` in an inner
  // loop, or `x[i] +=` beside `x[j] +=` in a loop over pairs.
  void find_orderly_scatters(LoopSummary& loop, Value lane_index, LockstepPlan& plan) const {
    const auto stays = [&](Value index) { return loop.usual_step(index, lane_index) == 0; };
    for (const Site& site : loop.accesses) {
      const auto contention = plan.contention.find(site.value);
      if (contention == plan.contention.end() || contention->second != Contention::scatter)
        continue;
      bool orderly = true;
      for (std::size_t axis = 0; axis < site.indices.size(); ++axis) {
        const auto& form = site.forms[axis];
        const bool follows_lanes = form && form->strides.size() == 1 &&
                                   form->strides.contains(lane_index) &&
                                   access_cost(site, lane_index, loop) < kGathered;
        orderly &= follows_lanes || stays(site.indices[axis]);
      }
      if (orderly) plan.spread.insert(site.value);
    }
  }

  void choose_strips(LoopSummary& loop, LoopChoice& choice) const {
    if (choice.plan.tier != Tier::independent || loop.identity != loop.indices) return;
    for (std::size_t axis = 0; axis < loop.indices.size(); ++axis) {
      if (axis != choice.axis &&
          rows_share_lines(loop, loop.indices[axis], loop.indices[choice.axis])) {
        choice.strip_axis = axis;
      }
    }
  }

  // Lists tend to be short. Lanes along one pay for a single register, and only if it is the
  // iteration's one list, such as its neighbours, and the work on each entry is more than a gather.
  void weed_ragged_loops(LoopSummary& loop, bool is_mostly_gathers) {
    const Values& outermost = k_[loop.loop].regions[0].body;
    for (auto& [inner, choice] : choices_) {
      if (!loop.is_ragged(k_[inner])) continue;
      const bool pays = !is_mostly_gathers && std::ranges::count(outermost, inner) != 0;
      choice.lanes = pays ? std::min(choice.lanes, unit_.bits / 32) : 1;
    }
    std::erase_if(choices_, [](const auto& entry) { return entry.second.lanes == 1; });
  }

  void choose_parallel(Value v) {
    LoopSummary loop(facts_, v);
    LoopChoice choice;
    choice.plan = plan_lockstep(loop);
    choice.axis = loop.indices.size() - 1;
    // Only iterations that cannot see each other may be visited in another order.
    for (std::size_t axis = choice.axis; choice.plan.tier == Tier::independent && axis-- > 0;) {
      if (memory_cost(loop, loop.indices[axis], v) <
          memory_cost(loop, loop.indices[choice.axis], v) / 2) {
        choice.axis = axis;
      }
    }
    find_orderly_scatters(loop, loop.indices[choice.axis], choice.plan);
    choose_width(loop, choice);
    if (choice.plan.tier == Tier::sequential) {
      choice.why_scalar = choice.plan.reason;
    } else if (choice.lanes == 1) {
      choice.why_scalar = unit_.forced_lanes == 1 ? "one lane was asked for" : "it is too short";
    } else if (unit_.forced_lanes == 0 && is_mostly_per_lane(loop, choice)) {
      choice.why_scalar = "nearly all of its work is accesses that would go a lane at a time";
    }
    find_inner_loops(k_[v].regions[0]);
    if (unit_.forced_lanes == 0) weed_ragged_loops(loop, !choice.why_scalar.empty());
    if (!choice.why_scalar.empty() || inner_loops_win(loop, loop.indices[choice.axis])) {
      choice.lanes = 1;
    } else {
      choices_.clear();
      choose_strips(loop, choice);
    }
    choices_[v] = std::move(choice);
  }

  Facts& facts_;
  const Kernel& k_;
  VectorUnit unit_;
  LoopChoices choices_;
};

}  // namespace

LoopChoices choose_lanes(Facts& facts, const Block& task, VectorUnit unit) {
  return Chooser(facts, unit).run(task);
}

}  // namespace ly::analysis
