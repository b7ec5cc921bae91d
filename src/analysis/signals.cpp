#include "analysis/signals.h"

#include "analysis/waiting.h"
#include "ir/views.h"

namespace ly::analysis {

using namespace ir;

Signals find_signals(const Kernel& kernel) {
  Signals signals;
  std::set<std::int64_t> awaited;
  for (const Inst* access : accesses_while_waiting(kernel)) {
    if (!has(access->op, Reads)) continue;
    awaited.insert(access->imm);
    if (!has(access->op, Writes)) signals.received.insert(access);
  }
  if (awaited.empty()) return signals;

  const EffectTable effects(kernel);
  const auto note = [&](Value, const Inst& inst) {
    const bool is_plain_write = is_array_access(inst) && !has(inst.op, Reads);
    if (is_plain_write && effects.overlaps(awaited, inst.imm)) signals.sent.insert(&inst);
  };
  for (const Value task : kernel.body.body) {
    if (kernel[task].op != Op::serial) walk(kernel, kernel[task].regions.back(), note);
  }
  for (const Function& function : kernel.functions) walk(kernel, function.body, note);
  return signals;
}

}  // namespace ly::analysis
