#include <map>
#include <tuple>

#include "analysis/extents.h"
#include "analysis/inequalities.h"
#include "ir/views.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;
using analysis::Polynomial;

class BoundsProver {
 public:
  explicit BoundsProver(Kernel& kernel)
      : k_(kernel), extents_(kernel), indices_(kernel), prover_(kernel, indices_) {}

  void visit(const Block& block) {
    // The components of an element, and arrays of one shape, ask the same.
    std::map<std::tuple<Value, std::int64_t, Polynomial>, bool> answers;
    for (const Value v : block.body) {
      Inst& inst = k_[v];
      for (const Block& region : inst.regions) visit(region);
      for (unsigned open = axes_to_check(k_, inst), k = 0; open >> k != 0; ++k) {
        if ((open >> k & 1U) == 0) continue;
        const Axis& axis = k_.array_of(inst).axes[k];
        const Value index = ElementAccess{inst}.index(k);
        const auto [answer, is_new] =
            answers.try_emplace({index, axis.first, extents_.last_index(axis)});
        if (is_new) answer->second = is_within(index, axis, v);
        if (answer->second) inst.in_bounds |= 1U << k;
      }
    }
  }

 private:
  bool is_within(Value index, const Axis& axis, Value access) {
    const analysis::Interval range = indices_.range(index, access);
    const Polynomial term = analysis::term_of(k_, index);
    const bool is_low_enough =
        axis.extent.is_known() && range.high < axis.first + axis.extent.value;
    return (range.low >= axis.first || prover_.proves(term - Polynomial(axis.first), access)) &&
           (is_low_enough || prover_.proves(extents_.last_index(axis) - term, access));
  }

  Kernel& k_;
  analysis::Extents extents_;
  analysis::IndexAnalysis indices_;
  analysis::Prover prover_;
};

}  // namespace

void prove_bounds(Kernel& kernel) {
  if (!analysis::has_unchecked_access(kernel)) return;
  BoundsProver prover(kernel);
  prover.visit(kernel.body);
  for (const Function& function : kernel.functions) prover.visit(function.body);
}

}  // namespace ly::passes
