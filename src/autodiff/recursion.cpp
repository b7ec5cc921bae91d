#include "autodiff/recursion.h"

#include <algorithm>
#include <functional>

#include "autodiff/activity.h"
#include "passes/common/unwind_recursion.h"

namespace ly::autodiff {
namespace {

bool has_active_call(const ir::Kernel& kernel, const Problem& problem) {
  const Activity active(kernel, problem);
  const auto has_companion = [&](std::int64_t array) { return problem.companions.contains(array); };
  bool found = false;
  walk(kernel, kernel.body, [&](ir::Value, const ir::Inst& inst) {
    if (inst.op != ir::Op::call) return;
    found |= std::ranges::any_of(inst.results, std::cref(active)) ||
             std::ranges::any_of(active.effects.of_callee(inst).writes, has_companion);
  });
  return found;
}

}  // namespace

bool unwind_active_recursion(ir::Kernel& kernel, const Problem& problem) {
  if (kernel.functions.empty() || !has_active_call(kernel, problem)) return false;
  passes::unwind_recursion(kernel);
  return true;
}

}  // namespace ly::autodiff
