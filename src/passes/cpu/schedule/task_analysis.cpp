#include "passes/cpu/schedule/task_analysis.h"

#include <algorithm>
#include <utility>

#include "analysis/dependence_distance.h"
#include "analysis/reductions.h"
#include "ir/views.h"
#include "passes/cpu/schedule/determinism.h"
#include "passes/cpu/schedule/non_temporal.h"

namespace ly::passes {

using namespace ir;
using analysis::Contention;
using analysis::LockstepPlan;
using analysis::LoopSummary;

TaskAnalysis::TaskAnalysis(analysis::Facts& facts, Value task, const Target& target)
    : facts(facts),
      kernel(facts.kernel),
      target(target),
      task(task),
      parallel(kernel[task].op == Op::offloaded ? Offloaded{kernel[task]}.loop() : Value{}),
      effects(facts.effects.of(kernel[task].body())) {
  walk(kernel, kernel[task].body(), [&](Value v, const Inst& inst) {
    if (inst.op == Op::parallel || inst.op == Op::for_) loops.push_back(v);
    if (parallel && !inst.regions.empty() && facts.positions.is_inside(v, parallel)) {
      constructs.push_back(v);
    }
    if (inst.op == Op::atomic && kernel.array_of(inst).role == Role::data) updates.push_back(v);
  });
}

TaskSchedule TaskAnalysis::plainest_schedule() const {
  TaskSchedule schedule;
  if (parallel) schedule.loops[parallel].axis = CountedLoop{kernel[parallel]}.axes() - 1;
  for (const Value update : updates) schedule.updates[update] = {};
  return schedule;
}

LoopSummary& TaskAnalysis::summary(Value loop) {
  return summaries_.try_emplace(loop, facts, loop).first->second;
}

const LockstepPlan& TaskAnalysis::plan(Value loop) {
  const auto [entry, is_new] = plans_.try_emplace(loop);
  LockstepPlan& whole = entry->second;
  if (!is_new) return whole;
  whole = analysis::plan_lockstep(summary(loop), loop == parallel && may_interleave());
  const Values& indices = summary(loop).indices;
  if (whole.tier == Tier::sequential && indices.size() > 1) {
    LoopSummary row(facts, loop, indices.back(), kMostLanes);
    if (analysis::plan_lockstep(row).tier == Tier::independent) {
      whole.tier = Tier::by_rows;
      whole.keys.clear();
      whole.deferred.clear();
    }
  }
  return whole;
}

bool TaskAnalysis::is_declared_unordered() const { return (kernel[parallel].flags & Fast) != 0; }

// A loop keeps its order on one thread, or when it is short.
bool TaskAnalysis::may_interleave() const {
  if (is_declared_unordered()) return true;
  if (target.one_thread || target.deterministic || target.fallbacks.keeps_order ||
      kernel[parallel].imm == 1) {
    return false;
  }
  const CountedLoop ranges{kernel[parallel]};
  double iterations = 1;
  for (std::size_t axis = 0; axis < ranges.axes(); ++axis) {
    const auto begin = kernel.integer(ranges.begin(axis));
    const auto end = kernel.integer(ranges.end(axis));
    if (!begin || !end) return true;
    iterations *= static_cast<double>(*end) - static_cast<double>(*begin);
  }
  return iterations > kOrderedIterations;
}

bool TaskAnalysis::must_be_long() {
  return plan(parallel).tier == Tier::interleaved && !is_declared_unordered();
}

const std::optional<std::vector<Combine>>& TaskAnalysis::reductions(Value loop) {
  const auto [entry, is_new] = reductions_.try_emplace(loop);
  const For range{kernel[loop]};
  if (!is_new || !kernel.is_integer(range.continues(), 1) || !kernel.is_integer(range.step(), 1)) {
    return entry->second;
  }
  bool sets_outer_variable = false;
  walk(kernel, kernel[loop].body(), [&](Value, const Inst& inst) {
    sets_outer_variable |=
        inst.op == Op::set && !facts.positions.is_inside(VariableAccess{inst}.variable(), loop);
  });
  if (!sets_outer_variable) entry->second = analysis::reductions_of(kernel, kernel[loop]);
  return entry->second;
}

bool TaskAnalysis::has_panels() const {
  return kernel.tasks[static_cast<std::size_t>(kernel[task].imm)].panels_slot != 0;
}

bool TaskAnalysis::may_have_lanes(Value loop) {
  if (loop == parallel) return !has_panels() && plan(loop).tier != Tier::sequential;
  if (!reductions(loop)) return false;
  // Unlike a parallel loop, a `for` promises the order of its updates.
  const LockstepPlan& proved = plan(loop);
  return proved.tier <= Tier::tested && proved.keys.empty() &&
         std::ranges::all_of(proved.contention, [&](const auto& entry) {
           const Inst& atomic = kernel[entry.first];
           return entry.second == Contention::none || may_regroup(atomic, atomic.combine);
         });
}

const std::optional<Sieve>& TaskAnalysis::sieve(Value loop) {
  const auto [entry, is_new] = sieves_.try_emplace(loop);
  if (is_new && loop != parallel) entry->second = find_sieve(facts, task, loop);
  return entry->second;
}

bool TaskAnalysis::may_have_lanes(const Sieve& sieve) {
  return sieve.commutes && reductions(sieve.loop);
}

bool TaskAnalysis::may_refill() {
  const LockstepPlan& proved = plan(parallel);
  const bool may_test = !target.fallbacks.keeps_order;
  const bool prints_in_order = proved.tier > Tier::tested && proved.tier != Tier::interleaved;
  return proved.tier_of_memory <= (may_test ? Tier::tested : Tier::independent) &&
         !prints_in_order && proved.keys.empty() &&
         summary(parallel).identity == summary(parallel).indices;
}

Refills TaskAnalysis::refills(const LoopSchedule& schedule) {
  Refills stages(summary(parallel), summary(parallel).indices[schedule.axis]);
  stages.cut_at(schedule.refills);
  return stages;
}

const char* TaskAnalysis::why_no_tiles() {
  if (!may_strip_mine()) return "the iterations around it are not known to be independent";
  return target.fallbacks.keeps_order ? "a launch did not suit the variant that has them" : nullptr;
}

const Tile& TaskAnalysis::tile(const LoopSchedule& schedule) {
  const Value loop = schedule.strip_axis ? parallel : schedule.tile.loop;
  const Value row = CountedLoop{kernel[loop]}.index(schedule.strip_axis.value_or(0));
  const auto [entry, is_new] = tiles_.try_emplace({schedule.axis, row});
  LoopSummary& nest = summary(parallel);
  if (is_new) entry->second = find_tile(nest, nest.indices[schedule.axis], loop, row);
  return entry->second;
}

const std::optional<Wavefront>& TaskAnalysis::wavefront(Value loop) {
  const auto [entry, is_new] = wavefronts_.try_emplace(loop);
  if (is_new && loop != parallel && reductions(loop)) entry->second = find_wavefront(summary(loop));
  return entry->second;
}

// A block reads early, which no other iteration may notice.
bool TaskAnalysis::may_block(Value loop, const LoopSchedule& schedule) {
  if (schedule.lanes == 1 || schedule.has_queues() || schedule.has_tile()) return false;
  return schedule.is_wavefront || (plan(loop).tier <= Tier::tested && plan(loop).keys.empty());
}

bool TaskAnalysis::is_blocked(Value inner, Value loop, const LoopSchedule& schedule) {
  if (schedule.is_wavefront) {
    const std::optional<Wavefront>& front = wavefront(loop);
    return front && front->columns == inner;
  }
  return schedule.block > 1 && facts.positions.is_inside(inner, loop) &&
         runs_across_lanes(summary(loop), summary(loop).indices[schedule.axis], inner);
}

bool TaskAnalysis::may_interchange() { return plan(parallel).tier == Tier::independent; }

bool TaskAnalysis::may_strip_mine() {
  return may_interchange() && summary(parallel).identity == summary(parallel).indices;
}

const std::optional<std::set<analysis::Test>>& TaskAnalysis::group_tests(
    Value loop, const LoopSchedule& schedule) {
  const auto [entry, is_new] = group_tests_.try_emplace({loop, schedule.axis, schedule.lanes});
  const LockstepPlan& whole = plan(loop);
  if (!is_new || whole.tier != Tier::tested || !whole.keys.empty() || schedule.lanes == 1) {
    return entry->second;
  }
  LoopSummary group(facts, loop, summary(loop).indices[schedule.axis], schedule.lanes);
  LockstepPlan within = analysis::plan_lockstep(group);
  const auto still_holds = [&](const auto& update) {
    return update.second != Contention::none || within.contention.at(update.first) == update.second;
  };
  if (within.tier <= Tier::tested && within.keys.empty() && within.tests != whole.tests &&
      std::ranges::all_of(whole.contention, still_holds)) {
    entry->second = std::move(within.tests);
  }
  return entry->second;
}

bool TaskAnalysis::may_bypass_caches(Value loop, const LoopSchedule& schedule) {
  if (schedule.lanes == 1 || schedule.strip_axis || schedule.has_queues() || schedule.has_tile() ||
      schedule.is_wavefront) {
    return false;
  }
  return NonTemporalStores(summary(loop), schedule.axis, effects, target.machine).may_pay();
}

ThreadPolicy TaskAnalysis::loosest_threads() {
  if (!parallel) return ThreadPolicy::serial;
  const LockstepPlan& proved = plan(parallel);
  if (proved.tier == Tier::sequential || proved.tier == Tier::by_rows || !proved.deferred.empty()) {
    return ThreadPolicy::blocks;
  }
  const bool has_order = proved.tier >= Tier::ordered || !proved.keys.empty();
  return has_order ? ThreadPolicy::ordered_when_short : ThreadPolicy::balanced;
}

int TaskAnalysis::thread_limit() {
  if (!parallel) return 0;
  if (target.deterministic && depends_on_timing(summary(parallel), plan(parallel))) return 1;
  return static_cast<int>(kernel[parallel].imm);
}

Contention TaskAnalysis::among_threads(Value update) {
  return parallel ? plan(parallel).contention.at(update) : Contention::unknown;
}

Value TaskAnalysis::lane_loop_of(Value update, const TaskSchedule& schedule) const {
  for (const auto& [loop, own] : schedule.loops) {
    if (own.lanes > 1 && facts.positions.is_inside(update, loop)) return loop;
  }
  return {};
}

Contention TaskAnalysis::among_lanes(Value update, const TaskSchedule& schedule) {
  const Value loop = lane_loop_of(update, schedule);
  if (!loop || schedule.loops.at(loop).is_wavefront) return Contention::none;
  const int sifted = schedule.loops.at(loop).sifted_lanes;
  if (sifted != 0) return sifted == 1 ? Contention::none : Contention::scatter;
  return plan(loop).contention.at(update);
}

bool TaskAnalysis::may_privatize(Value update) {
  const Inst& atomic = kernel[update];
  const Contention contention = among_threads(update);
  const bool needs_fixed_order =
      contention == Contention::reduction && target.deterministic && is_float(atomic.type.scalar);
  if (contention != Contention::scatter && !needs_fixed_order) return false;
  // The copy of a pool is not filled, so that its unused pages are never touched.
  const bool starts_at_zero = atomic.combine == Combine::add || atomic.combine == Combine::bit_or ||
                              atomic.combine == Combine::bit_xor;
  return kernel.array_of(atomic).block_stride == 0 || starts_at_zero;
}

bool TaskAnalysis::may_accumulate(Value update, UpdateSchedule::Accumulator accumulator,
                                  const TaskSchedule& schedule) {
  using enum UpdateSchedule::Accumulator;
  switch (accumulator) {
    case none: return true;
    case chunk: return among_threads(update) == Contention::reduction;
    case inner_loop:
      return lane_loop_of(update, schedule) != parallel &&
             among_lanes(update, schedule) == Contention::reduction;
    case row: break;
  }
  if (among_threads(update) != Contention::scatter || kernel.array_of(kernel[update]).level >= 0) {
    return false;
  }
  if (schedule.loops.at(parallel).has_tile()) return false;
  const LoopSummary& loop = summary(parallel);
  const Value innermost = loop.indices[schedule.loops.at(parallel).axis];
  return std::ranges::all_of(ElementAccess{kernel[update]}.indices(), [&](Value index) {
    return loop.is_invariant(index) || (loop.is_index(index) && index != innermost);
  });
}

std::optional<std::int64_t> TaskAnalysis::band_width(const TaskSchedule& schedule) {
  if (schedule.threads != ThreadPolicy::balanced || target.deterministic) return std::nullopt;
  const LoopSchedule& nest = schedule.loops.at(parallel);
  if (nest.strip_axis) return std::nullopt;
  const LoopSummary& loop = summary(parallel);
  std::map<std::pair<std::int64_t, Combine>, std::vector<const analysis::Site*>> by_copy;
  for (const analysis::Site& site : loop.accesses) {
    const auto update = schedule.updates.find(site.value);
    if (update == schedule.updates.end()) continue;
    if (update->second.memory != UpdateSchedule::Memory::privatized) continue;
    by_copy[{kernel[site.value].imm, kernel[site.value].combine}].push_back(&site);
  }
  const Value slowest = loop.indices[nest.axis == 0 && loop.indices.size() > 1 ? 1 : 0];
  std::optional<std::int64_t> widest;
  for (const auto& entry : by_copy) {
    const auto distance = analysis::max_dependence_distance(loop, entry.second, slowest);
    if (!distance) return std::nullopt;
    widest = std::max(widest, distance);
  }
  return widest;
}

}  // namespace ly::passes
