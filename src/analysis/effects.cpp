#include "analysis/effects.h"

#include <algorithm>

#include "ir/views.h"

namespace ly::analysis {

using namespace ir;

void Effects::merge(const Effects& other) {
  reads.insert(other.reads.begin(), other.reads.end());
  writes.insert(other.writes.begin(), other.writes.end());
  prints |= other.prints;
  fails |= other.fails;
}

EffectTable::EffectTable(const Kernel& kernel)
    : kernel_(kernel), functions_(kernel.functions.size()) {
  for (bool changed = true; changed;) {  // Functions may recurse.
    changed = false;
    for (std::size_t i = 0; i < functions_.size(); ++i) {
      Effects effects = of(kernel.functions[i].body);
      changed |= effects != functions_[i];
      functions_[i] = std::move(effects);
    }
  }
}

Effects EffectTable::of(const Block& block) const {
  Effects effects;
  walk(kernel_, block, [&](Value, const Inst& inst) {
    if (is_array_access(inst)) {
      if (has(inst.op, Reads)) effects.reads.insert(inst.imm);
      if (has(inst.op, Writes)) effects.writes.insert(inst.imm);
    }
    effects.prints |= inst.op == Op::print;
    effects.fails |= inst.op == Op::fail;
    if (inst.op == Op::call) effects.merge(of_callee(inst));
  });
  return effects;
}

bool EffectTable::may_alias(std::int64_t a, std::int64_t b) const {
  const int group = kernel_.arrays[static_cast<std::size_t>(a)].alias_group;
  return a == b || (group >= 0 && group == kernel_.arrays[static_cast<std::size_t>(b)].alias_group);
}

bool EffectTable::overlaps(const std::set<std::int64_t>& arrays, std::int64_t array) const {
  if (kernel_.arrays[static_cast<std::size_t>(array)].alias_group < 0) {
    return arrays.contains(array);
  }
  return std::ranges::any_of(arrays, [&](std::int64_t other) { return may_alias(other, array); });
}

ValueMap<std::uint32_t> count_uses(const Kernel& kernel) {
  ValueMap<std::uint32_t> uses(kernel);
  const auto count = [&](Value v) { ++uses[v]; };
  for_each_use(kernel, kernel.body, count);
  for (const Function& function : kernel.functions) for_each_use(kernel, function.body, count);
  return uses;
}

}  // namespace ly::analysis
