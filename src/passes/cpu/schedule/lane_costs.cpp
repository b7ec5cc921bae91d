#include "passes/cpu/schedule/lane_costs.h"

#include "passes/cpu/schedule/width.h"

namespace ly::passes {

using namespace ir;
using analysis::LoopSummary;
using analysis::Site;

double LaneCosts::access_cost(const Site& site, Value index, LoopSummary& loop) const {
  const MachineModel& machine = task_.target.machine;
  const auto stride = loop.stride_of(site, index);
  if (!stride || *stride > machine.largest_interleaving) return kGather;
  return *stride > 1 ? machine.interleaving_cost : 0;
}

double LaneCosts::memory_cost(LoopSummary& loop, Value index, Value within) const {
  double cost = 0;
  for (const Site& site : loop.accesses) {
    if (task_.facts.positions.is_inside(site.value, within)) {
      cost += site.repeats * access_cost(site, index, loop);
    }
  }
  return cost;
}

int LaneCosts::asked_of(Value loop) const {
  if (leaning_ == Leaning::scalar || task_.target.lanes == 1) return 1;
  const int own = task_.kernel.where(task_.kernel[loop]).loop_lanes;
  return own == 0 ? task_.target.lanes : own;
}

bool LaneCosts::has_own_lanes(Value loop) const {
  return task_.kernel.where(task_.kernel[loop]).loop_lanes > 1 && asked_of(loop) > 1;
}

int LaneCosts::width(LoopSummary& loop, const analysis::LockstepPlan& plan, Value index) const {
  const int asked = asked_of(loop.loop);
  return asked != 0 ? asked : lanes_for(loop, plan, index, task_.target.machine);
}

Values own_lists(LoopSummary& loop) {
  const Kernel& k = loop.facts.kernel;
  Values lists;
  walk(k, k[loop.loop].body(), [&](Value v, const Inst& inst) {
    if (inst.op == Op::for_ && !loop.is_in_inner_loop(v) && loop.is_ragged(inst))
      lists.push_back(v);
  });
  return lists;
}

bool is_own_stream(LoopSummary& loop, const Site& site) {
  return loop.follows_list(site) && !loop.is_in_inner_loop(site.list);
}

}  // namespace ly::passes
