#include "analysis/positions.h"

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
    if (!inst.args.empty() && kernel[inst.args[0]].op == Op::var) {
      Span& uses = spans_[inst.args[0]];
      uses = {uses.first == 0 ? here : uses.first, here};
    }
    for (const Block& region : inst.regions) number(kernel, region);
    spans_[v] = {here, next_ - 1};
    const std::uint32_t after = next_++;
    for (const Value result : inst.results) spans_[result] = {after, after};
  }
}

}  // namespace ly::analysis
