#include "passes/cpu/schedule/determinism.h"

#include <algorithm>

namespace ly::passes {

using namespace ir;
using analysis::Polynomial;

namespace {

/// The order of activation is that of a pool's blocks, and so of every later loop over them.
bool may_activate(const analysis::LoopSummary& loop, const analysis::Site& site) {
  const Kernel& k = loop.facts.kernel;
  const Array& array = k.array_of(k[site.value]);
  if (array.level < 0 || !site.writes) return false;
  const Values& body = k[loop.loop].body().body;
  const auto visits_level = [&](Value v) { return k[v].op == Op::cell && k[v].imm == array.level; };
  if (std::ranges::none_of(body, visits_level) || loop.identity.size() > site.forms.size()) {
    return true;
  }
  for (std::size_t axis = 0; axis < loop.identity.size(); ++axis) {
    const Value own = loop.identity[axis];
    const analysis::IndexForm expected{Polynomial(array.axes[axis].first), {{own, Polynomial(1)}}};
    const auto last = loop.range(own).high.constant();
    if (site.forms[axis] != expected || last != array.axes[axis].extent.value - 1) return true;
  }
  return false;
}

}  // namespace

bool depends_on_timing(const analysis::LoopSummary& loop, const analysis::LockstepPlan& plan) {
  const auto is_unknown = [](const auto& entry) {
    return entry.second == analysis::Contention::unknown;
  };
  return plan.tier > Tier::tested || !plan.keys.empty() ||
         std::ranges::any_of(plan.contention, is_unknown) ||
         std::ranges::any_of(loop.accesses,
                             [&](const analysis::Site& site) { return may_activate(loop, site); });
}

}  // namespace ly::passes
