#include "passes/cpu/schedule/choose_queues.h"

#include <algorithm>

#include "analysis/cost.h"
#include "ir/views.h"
#include "passes/cpu/schedule/lane_costs.h"

namespace ly::passes {
namespace {

using namespace ir;

constexpr std::size_t kMostInputs = 16;
/// Queues may take this share of the time when they gain nothing, as when all lanes leave together.
constexpr double kAffordable = 0.2;
// In the units of `run_time`.
constexpr double kCostOfColumn = 1.5;
constexpr double kCostOfGather = 10;
constexpr double kCostOfStage = 4;
/// A row must fill this many groups of lanes to have any to spare.
constexpr std::int64_t kFewestGroups = 4;
/// What is paid once is shared by about so many rounds of a loop.
constexpr double kRounds = 4;

class RefillChooser {
 public:
  RefillChooser(TaskAnalysis& task, const LoopSchedule& schedule)
      : task_(task),
        k_(task.kernel),
        loop_(task.summary(task.parallel)),
        index_(loop_.indices[schedule.axis]),
        stages_(task.refills(schedule)) {}

  std::set<Value> run() {
    search(k_[task_.parallel].body(), {});
    return std::move(chosen_);
  }

 private:
  bool diverges(const Inst& inst) const {
    if (!is_serial_loop(inst)) return false;
    const auto differs = [&](Value v) { return loop_.usual_step(v, index_) != 0; };
    const bool has_own_length =
        inst.op == Op::for_ &&
        loop_.usual_step(For{inst}.begin(), index_) != loop_.usual_step(For{inst}.end(), index_);
    return has_own_length || differs(Loop{inst}.continues()) ||
           (inst.op == Op::for_ && !loop_.usual_step(For{inst}.end(), index_));
  }

  /// Lanes that have been through a queue are no longer neighbours.
  double cost_of_lost_order(Value cut) const {
    const analysis::Positions& positions = task_.facts.positions;
    double inside = 0;
    double once = 0;
    for (const analysis::Site& site : loop_.accesses) {
      const double stride = loop_.stride_of(site, index_).value_or(0);
      if (is_own_stream(loop_, site) && site.list == cut) inside += kCostOfGather;
      if (stride == 0 || stride > task_.target.machine.largest_interleaving) continue;
      // The components of a vector share a gather.
      const double cost = kCostOfGather / std::min(stride, 3.0);
      (positions.is_inside(site.value, cut) ? inside : once) +=
          positions[site.value].first > positions[first_cut_].first ? cost : 0;
    }
    return inside + once / kRounds;
  }

  bool pays(Value cut, const std::set<Value>& path) {
    first_cut_ = *std::ranges::min_element(path, {},
                                           [&](Value v) { return task_.facts.positions[v].first; });
    stages_.cut_at(path);
    const auto cost_of = [](const Stop& stop) {
      return kCostOfStage + kCostOfColumn * static_cast<double>(stop.columns.size());
    };
    const Block& hot = k_[cut].body();
    const double cost =
        cost_of(stages_.before(hot)) + cost_of(stages_.after(cut)) + cost_of_lost_order(cut);
    return cost < kAffordable * analysis::run_time(k_, hot).count;
  }

  void search(const Block& block, const std::set<Value>& around) {
    const double whole = analysis::run_time(k_, block).count;
    for (const Value v : block.body) {
      const Inst& inst = k_[v];
      const bool matters =
          !inst.regions.empty() && 4 * analysis::run_time(k_, Block{.body = {v}}).count > whole;
      if (!matters || !stages_.may_cut(v)) continue;
      std::set<Value> path = around;
      path.insert(v);
      if (diverges(inst) && pays(v, path)) {
        chosen_.merge(path);
        continue;
      }
      for (const Block& region : inst.regions) search(region, path);
    }
  }

  TaskAnalysis& task_;
  const Kernel& k_;
  analysis::LoopSummary& loop_;
  Value index_;
  Refills stages_;
  Value first_cut_;
  std::set<Value> chosen_;
};

}  // namespace

bool pays_to_sift(TaskAnalysis& task, Value loop, bool may_have_outer_lanes) {
  const Kernel& k = task.kernel;
  if (!task.summary(task.parallel).is_ragged(k[loop])) return false;
  const std::optional<Sieve>& sieve = task.sieve(loop);
  if (!sieve || sieve->inputs.size() > kMostInputs) return false;
  analysis::LoopSummary& entries = task.summary(loop);
  const auto gathers_to_test = [&](const analysis::Site& site) {
    return !task.facts.positions.is_inside(site.value, sieve->test) &&
           !entries.stride_of(site, entries.indices[0]);
  };
  if (may_have_outer_lanes && std::ranges::any_of(entries.accesses, gathers_to_test)) return false;
  bool compares_reals = false;
  walk(k, k[loop].body(), [&](Value v, const Inst& inst) {
    compares_reals |= (inst.op == Op::lt || inst.op == Op::le) &&
                      is_float(k.type(Binary{inst}.lhs()).scalar) &&
                      task.facts.positions[v].first < task.facts.positions[sieve->test].first;
  });
  return compares_reals;
}

std::set<Value> choose_refills(TaskAnalysis& task, const LoopSchedule& schedule) {
  const auto is_loop = [&](Value v) { return is_serial_loop(task.kernel[v]); };
  if (std::ranges::none_of(task.constructs, is_loop) || !task.may_refill()) return {};
  analysis::LoopSummary& loop = task.summary(task.parallel);
  const analysis::Range& row = loop.range(loop.indices[schedule.axis]);
  if ((row.high - row.low).constant().value_or(INT32_MAX) < kFewestGroups * schedule.lanes)
    return {};
  return RefillChooser(task, schedule).run();
}

}  // namespace ly::passes
