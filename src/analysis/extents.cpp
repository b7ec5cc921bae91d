#include "analysis/extents.h"

#include "ir/builder.h"
#include "ir/views.h"

namespace ly::analysis {

using namespace ir;

// The kernel's own loops are bounded by the i32, where there is one.
Extents::Extents(Kernel& kernel) {
  for (Value v{1}; v.id < kernel.insts.size(); ++v.id) {
    if (kernel[v].op != Op::arg) continue;
    Value& known = by_slot_[kernel[v].imm];
    if (!known || kernel.type(v) == Scalar::i32) known = v;
  }
  Builder leaves(kernel);
  for (const Array& array : kernel.arrays) {
    for (const Axis& axis : array.axes) {
      if (!array.checked || axis.extent.is_known() || by_slot_.contains(axis.extent.slot)) continue;
      by_slot_[axis.extent.slot] = leaves.arg(Scalar::i64, axis.extent.slot);
    }
  }
}

Polynomial Extents::last_index(const Axis& axis) const {
  const Polynomial extent = axis.extent.is_known() ? Polynomial(axis.extent.value)
                                                   : Polynomial(by_slot_.at(axis.extent.slot));
  return extent + Polynomial(axis.first - 1);
}

bool has_unchecked_access(const Kernel& kernel) {
  bool any = false;
  walk(kernel, [&](Value, const Inst& inst) { any = any || axes_to_check(kernel, inst) != 0; });
  return any;
}

}  // namespace ly::analysis
