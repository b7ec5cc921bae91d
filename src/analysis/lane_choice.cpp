#include "analysis/lane_choice.h"

#include <algorithm>
#include <bit>

#include "analysis/cost.h"

namespace ly::analysis {

using namespace ir;

namespace {

/// Up to this size a body takes two registers a value, which hides latency.
constexpr std::int64_t kSmallBody = 160;
constexpr std::int64_t kShortestInnerLoop = 8;
constexpr int kMostLanes = 32;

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
  /// The elements between the accesses of neighbouring lanes, where there is a pattern.
  std::optional<double> stride_of(const Site& site, Value index, LoopSummary& loop) const {
    const Array& array = k_.array_of(k_[site.value]);
    double stride = 0;
    for (std::size_t axis = 0; axis < site.indices.size(); ++axis) {
      const auto step = loop.usual_step(site.indices[axis], index);
      const Quantity apart = array.axes[axis].digits.back().stride;
      if (!step || (*step != 0 && !apart.is_known())) return std::nullopt;
      stride += std::abs(*step * static_cast<double>(apart.value));
    }
    return stride;
  }

  double access_cost(const Site& site, Value index, LoopSummary& loop) const {
    const auto stride = stride_of(site, index, loop);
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

  int natural_lanes(const Block& body) const {
    int wide = 0;
    int narrow = 0;
    walk(k_, body, [&](Value, const Inst& inst) {
      if (inst.type.scalar == Scalar::f64) ++wide;
      if (inst.type.scalar == Scalar::f32) ++narrow;
    });
    const int one_register = unit_.bits / (wide > narrow ? 64 : 32);
    return std::min(one_register * (code_size(k_, body) <= kSmallBody ? 2 : 1), kMostLanes);
  }

  int lanes_for(const LoopSummary& loop, Value index) const {
    if (unit_.forced_lanes != 0) return unit_.forced_lanes;
    std::int64_t lanes = natural_lanes(k_[loop.loop].regions[0]);
    const Range& range = loop.range(index);
    if (const auto last = (range.high - range.low).constant()) {
      lanes = std::min<std::int64_t>(
          lanes, std::bit_ceil<std::uint64_t>(std::max<std::int64_t>(*last + 1, 1)));
    }
    // Lanes should not straddle the blocks of a tiled layout.
    for (const Site& site : loop.accesses) {
      const Array& array = k_.array_of(k_[site.value]);
      for (std::size_t axis = 0; axis < site.indices.size(); ++axis) {
        const auto& digits = array.axes[axis].digits;
        const auto tile = static_cast<std::uint64_t>(digits.back().size);
        if (site.indices[axis] == index && digits.size() > 1 && tile >= 4) {
          lanes = std::min<std::int64_t>(lanes, std::bit_floor(tile));
        }
      }
    }
    return static_cast<int>(lanes);
  }

  /// Follows each carried value through a chain of one commutative operation.
  bool find_reductions(const Inst& loop, LoopChoice& choice) const {
    const Block& body = loop.regions[0];
    for (std::size_t i = 0; i < loop.results.size(); ++i) {
      const Op op = k_[body.yields[i + 1]].op;
      if (combine_of(op) == Combine::none) return false;
      Value link = body.params[i + 1];
      for (const Value v : body.body) {
        const Inst& inst = k_[v];
        if (inst.op != op || (inst.args[0] != link && inst.args[1] != link)) continue;
        const bool exact = !is_float(inst.type.scalar) || op == Op::min || op == Op::max;
        if (facts_.uses[link] != 1 || !(exact || (inst.flags & Fast) != 0)) return false;
        if (!choice.reductions.emplace(v, i).second) return false;
        link = v;
      }
      if (link != body.yields[i + 1] || facts_.uses[link] != 1) return false;
    }
    return true;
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

  // A serial loop promises its order, so only fast maths may regroup its float sums.
  bool keeps_order(const LockstepPlan& plan) const {
    return plan.tier <= Tier::tested && plan.keys.empty() &&
           std::ranges::all_of(plan.contention, [&](const auto& entry) {
             const Inst& atomic = k_[entry.first];
             return entry.second == Contention::none || !is_float(atomic.type.scalar) ||
                    (atomic.flags & Fast) != 0;
           });
  }

  void try_inner_loop(Value v) {
    LoopChoice choice;
    if (!has_fit_shape(v) || !find_reductions(k_[v], choice)) return;
    LoopSummary loop(facts_, v);
    const auto moves_along = [&](const Site& site) {
      return stride_of(site, loop.indices[0], loop) != 0 &&
             access_cost(site, loop.indices[0], loop) < kGathered;
    };
    if (std::ranges::none_of(loop.accesses, moves_along)) return;
    choice.plan = plan_lockstep(loop);
    choice.lanes = lanes_for(loop, loop.indices[0]);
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
      } else if (site.in_ragged_loop && !stride_of(site, loop.indices[choice.axis], loop)) {
        saved -= site.repeats * kRaggedGather;
      }
    }
    return saved < 0;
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
    choice.lanes = lanes_for(loop, loop.indices[choice.axis]);
    if (choice.plan.tier == Tier::sequential) {
      choice.why_scalar = choice.plan.reason;
    } else if (choice.lanes == 1) {
      choice.why_scalar = unit_.forced_lanes == 1 ? "one lane was asked for" : "it is too short";
    } else if (unit_.forced_lanes == 0 && is_mostly_per_lane(loop, choice)) {
      choice.why_scalar = "nearly all of its work is accesses that would go a lane at a time";
    }
    find_inner_loops(k_[v].regions[0]);
    if (unit_.forced_lanes == 0) {  // Neighbour lists and the like tend to be too short.
      std::erase_if(choices_, [&](const auto& entry) { return loop.is_ragged(k_[entry.first]); });
    }
    if (!choice.why_scalar.empty() || inner_loops_win(loop, loop.indices[choice.axis])) {
      choice.lanes = 1;
    } else {
      choices_.clear();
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
