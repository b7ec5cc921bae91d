#include "passes/cpu/schedule/inner_lanes.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "analysis/cost.h"
#include "ir/views.h"
#include "passes/cpu/schedule/choose_queues.h"
#include "passes/cpu/schedule/width.h"

namespace ly::passes {
namespace {

using namespace ir;
using analysis::LoopSummary;
using analysis::Site;

constexpr std::int64_t kShortestInnerLoop = 8;
constexpr std::int64_t kLargestSum = 64;  // It is compiled twice.
/// About how many particles share a cell.
constexpr int kUsualList = 8;
constexpr double kGainOfLanes = 8;
constexpr double kTie = 0.01;

class InnerLanes {
 public:
  InnerLanes(TaskAnalysis& task, const LaneCosts& costs)
      : task_(task), costs_(costs), k_(task.kernel), machine_(task.target.machine) {}

  LoopSchedules in_serial_task() {
    find_inner_loops(k_[task_.task].body());
    return std::move(inner_loops_);
  }

  LoopSchedules in_parallel_loop(Value index) {
    LoopSummary& loop = task_.summary(task_.parallel);
    find_inner_loops(k_[task_.parallel].body());
    drop_ragged_loops(loop, !index);
    const bool win = find_sieves(loop, !index) || !index || inner_loops_win(loop, index);
    return win ? std::move(inner_loops_) : LoopSchedules{};
  }

 private:
  void try_inner_loop(Value v) {
    if (costs_.has_own_lanes(v) && task_.may_have_lanes(v)) {
      inner_loops_[v].lanes = costs_.asked_of(v);
      return;
    }
    if (analysis::trip_count(k_, k_[v]).value_or(kShortestInnerLoop) < kShortestInnerLoop ||
        !task_.reductions(v)) {
      return;
    }
    LoopSummary& loop = task_.summary(v);
    const Value index = For{k_[v]}.index();
    const auto moves_along = [&](const Site& site) {
      return loop.stride_of(site, index) != 0 && costs_.access_cost(site, index, loop) < kGather;
    };
    if (std::ranges::none_of(loop.accesses, moves_along) || !task_.may_have_lanes(v)) return;
    if (const int lanes = costs_.width(loop, task_.plan(v), index); lanes > 1)
      inner_loops_[v].lanes = lanes;
  }

  void find_inner_loops(const Block& block) {
    for (const Value v : block.body) {
      const std::size_t before = inner_loops_.size();
      for (const Block& region : k_[v].regions) find_inner_loops(region);
      if (k_[v].op != Op::for_) continue;
      const bool has_candidates = inner_loops_.size() != before;
      try_inner_loop(v);
      if (!has_candidates || !inner_loops_.contains(v)) continue;
      const bool inner_win =
          !costs_.has_own_lanes(v) && inner_loops_win(task_.summary(v), For{k_[v]}.index());
      std::erase_if(inner_loops_, [&](const auto& entry) {
        return inner_win ? entry.first == v : task_.facts.positions.is_inside(entry.first, v);
      });
    }
  }

  /// Whether a loop only adds up what it reads, with the list's own part contiguous, as in the
  /// product of a sparse matrix.
  bool is_small_sum(Value list) const {
    LoopSummary& entries = task_.summary(list);
    const auto only_reads = [&](const Site& site) {
      return !site.writes && entries.stride_of(site, entries.indices[0]).value_or(1) <= 1;
    };
    return k_[list].results.size() == 1 && std::ranges::all_of(entries.accesses, only_reads) &&
           analysis::code_size(k_, k_[list].body()) <= kLargestSum;
  }

  // Lists tend to be short. Lanes along one pay for a single register, and only if it is the
  // iteration's one list, such as its neighbours. If its work is little more than a gather, they
  // pay only where it turns out long.
  void drop_ragged_loops(LoopSummary& loop, bool is_mostly_gathers) {
    const Values& outermost = k_[loop.loop].body().body;
    for (auto& [inner, own] : inner_loops_) {
      if (!loop.is_ragged(k_[inner]) || costs_.asked_of(inner) != 0) continue;
      const bool pays =
          std::ranges::count(outermost, inner) != 0 && (!is_mostly_gathers || is_small_sum(inner));
      own.lanes = pays ? std::min(own.lanes, machine_.vector_bits / 32) : 1;
      if (is_mostly_gathers) own.shortest = 2 * own.lanes;
    }
    std::erase_if(inner_loops_, [](const auto& entry) { return entry.second.lanes == 1; });
  }

  /// Returns whether sieves take most of the time.
  bool find_sieves(LoopSummary& outer, bool is_scalar) {
    const analysis::Positions& positions = task_.facts.positions;
    double repeats = 0;
    double all_repeats = 0;
    for (const Value v : task_.loops | std::views::reverse) {
      const auto is_nested = [&](const auto& entry) {
        return entry.first == v || positions.is_inside(entry.first, v) ||
               positions.is_inside(v, entry.first);
      };
      const auto is_nested_sieve = [&](const auto& entry) {
        return entry.second.sifted_lanes != 0 && is_nested(entry);
      };
      const auto is_asked = [&](const auto& entry) {
        return is_nested(entry) && costs_.asked_of(entry.first) != 0;
      };
      if (v == outer.loop || costs_.asked_of(v) != 0 ||
          std::ranges::any_of(inner_loops_, is_asked) || !pays_to_sift(task_, v, !is_scalar) ||
          std::ranges::any_of(inner_loops_, is_nested_sieve)) {
        continue;
      }
      std::erase_if(inner_loops_, is_nested);
      const int lanes = std::min(lanes_in_register(k_, k_[v].body(), machine_), kUsualList);
      const std::optional<Sieve>& sieve = task_.sieve(v);
      inner_loops_[v] = {.lanes = std::max(lanes, 4),
                         .sifted_lanes = sieve && task_.may_have_lanes(*sieve) ? lanes : 1};
      for (const Site& site : outer.accesses) {
        if (positions.is_inside(site.value, v)) repeats += site.repeats;
      }
    }
    for (const Site& site : outer.accesses) all_repeats += site.repeats;
    return 2 * repeats > all_repeats;
  }

  /// The time in the loops of a block, if those `within` have lanes and the others none.
  double time_in_loops(const Block& block, const std::set<Value>& within, int depth) const {
    double time = 0;
    for (const Value v : block.body) {
      const Inst& inst = k_[v];
      if (within.contains(v)) {
        const double whole = time_in_loops({.body = {v}}, {}, depth);
        time += whole / (depth == 0 ? kGainOfLanes : kGainOfLanes / 2);  // Deeper ones are shorter.
        continue;
      }
      if (depth > 0) time += info(inst.op).cost;
      for (const Block& region : inst.regions) {
        time += analysis::assumed_trip_count(k_, inst) *
                time_in_loops(region, within, depth + (is_serial_loop(inst) ? 1 : 0));
      }
    }
    return time;
  }

  /// Whether the loops inside `outer` that could have lanes make better use of them. Code outside
  /// all its loops does not count, since their lengths are guesses.
  bool inner_loops_win(LoopSummary& outer, Value index) const {
    std::set<Value> within;
    double inner_time = 0;
    for (const auto& entry : inner_loops_) {
      const Value inner = entry.first;
      if (!task_.facts.positions.is_inside(inner, outer.loop)) continue;
      if (costs_.has_own_lanes(inner)) return true;
      within.insert(inner);
      inner_time += costs_.memory_cost(outer, For{k_[inner]}.index(), inner);
    }
    const Block& body = k_[outer.loop].body();
    double outer_time = time_in_loops(body, {}, 0) / kGainOfLanes;
    for (const Site& site : outer.accesses) {
      if (site.in_inner_loop) outer_time += site.repeats * costs_.access_cost(site, index, outer);
    }
    for (const Value list : own_lists(outer)) {  // Half of the lanes would be idle.
      if (within.contains(list))
        outer_time += analysis::run_time(k_, {.body = {list}}).count / kGainOfLanes;
    }
    return !within.empty() && inner_time + time_in_loops(body, within, 0) + kTie < outer_time;
  }

  TaskAnalysis& task_;
  const LaneCosts& costs_;
  const Kernel& k_;
  const MachineModel& machine_;
  LoopSchedules inner_loops_;  // The candidates.
};

}  // namespace

LoopSchedules choose_serial_lanes(TaskAnalysis& task, const LaneCosts& costs) {
  return InnerLanes(task, costs).in_serial_task();
}

LoopSchedules choose_inner_lanes(TaskAnalysis& task, const LaneCosts& costs, Value index) {
  return InnerLanes(task, costs).in_parallel_loop(index);
}

}  // namespace ly::passes
