#include "analysis/positions.h"

#include "ir/views.h"

namespace ly::analysis {

using namespace ir;

Positions::Positions(const Kernel& kernel) : spans_(kernel, Span{0, 0}) {
  number(kernel, kernel.body);
  for (const Function& function : kernel.functions) number(kernel, function.body);
}

void Positions::number(const Kernel& kernel, const Block& block) {
  const std::uint32_t entry = next_++;
  for (const Value param : block.params) spans_[param] = {entry, entry};
  for (const Value v : block.body) {
    const Inst& inst = kernel[v];
    const std::uint32_t here = next_++;
    if (is_variable_access(inst) || inst.op == Op::accumulate) {
      Span& uses = spans_[VariableAccess{inst}.variable()];
      uses = {uses.first == 0 ? here : uses.first, here};
    }
    for (const Block& region : inst.regions) number(kernel, region);
    spans_[v] = {here, next_ - 1};
    const std::uint32_t after = next_++;
    for (const Value result : inst.results) spans_[result] = {after, after};
  }
}

}  // namespace ly::analysis
