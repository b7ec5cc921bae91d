#include "autodiff/activity.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "ir/views.h"

namespace ly::autodiff {

using namespace ir;

Activity::Activity(const Kernel& kernel, const Problem& problem)
    : Dataflow(kernel), problem(problem), active_(kernel) {
  find_active();
}

const Companion* Activity::companion_of(const Inst& inst) const {
  if (inst.op != Op::load && inst.op != Op::store && inst.op != Op::atomic) return nullptr;
  const auto found = problem.companions.find(inst.imm);
  return found == problem.companions.end() ? nullptr : &found->second;
}

bool Activity::reaches_derivative(const Inst& inst) const {
  return is_variable_access(inst) ? active_[VariableAccess{inst}.variable()]
                                  : companion_of(inst) != nullptr;
}

void Activity::find_active() {
  const auto any_has_companion = [&](const std::set<std::int64_t>& arrays) {
    return std::ranges::any_of(arrays, [&](auto a) { return problem.companions.contains(a); });
  };

  Values pending;
  walk(kernel, kernel.body, [&](Value, const Inst& inst) {
    if (has(inst.op, Convergent) || (is_array_access(inst) && kernel.array_of(inst).shared)) {
      refuse(inst,
             "the threads of a block work together here; supply the gradient with ti.ad.grad_for");
    }
    if (inst.op != Op::load && companion_of(inst) != nullptr)
      pending.push_back(ElementAccess{inst}.value());
  });

  // Back from what is written, and then forward over the same edges from what is read.
  ValueMap<bool> useful(kernel);
  std::vector<Values> users(kernel.insts.size());
  Values inputs;
  while (!pending.empty()) {
    const Value v = pending.back();
    pending.pop_back();
    if (std::exchange(useful[v], true)) continue;
    const Inst& maker = kernel[kernel[v].op == Op::result ? owner(v) : v];
    const Companion* companion = companion_of(maker);
    if ((companion != nullptr && !companion->is_read_as_constant) ||
        (maker.op == Op::call && any_has_companion(effects.of_callee(maker).reads))) {
      inputs.push_back(v);
    }
    for (const Value source : sources_of(v)) {
      users[source.id].push_back(v);
      pending.push_back(source);
    }
  }
  while (!inputs.empty()) {
    const Value v = inputs.back();
    inputs.pop_back();
    if (std::exchange(active_[v], true)) continue;
    inputs.insert(inputs.end(), users[v.id].begin(), users[v.id].end());
  }

  // A carried value is active as a parameter if it is as a result, since the two share a slot.
  walk(kernel, kernel.body, [&](Value, const Inst& inst) {
    if (!is_serial_loop(inst)) return;
    const ValueSpan params = Loop{inst}.carried();
    for (std::size_t k = 0; k < params.size(); ++k) active_[params[k]] |= active_[inst.results[k]];
  });
}

}  // namespace ly::autodiff
