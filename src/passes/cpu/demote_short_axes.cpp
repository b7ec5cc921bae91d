#include "ir/views.h"
#include "passes/emit/inner_axes.h"
#include "passes/passes.h"

namespace ly::passes {

using namespace ir;

void demote_short_axes(Kernel& kernel) {
  constexpr std::int64_t kShortAxis = 4;
  std::map<Value, unsigned> short_axes;
  walk(kernel, [&](Value v, const Inst& inst) {
    if (inst.op != Op::parallel) return;
    const CountedLoop ranges{inst};
    for (std::size_t axis = ranges.axes(); axis-- > 1;) {
      const auto begin = kernel.integer(ranges.begin(axis));
      const auto end = kernel.integer(ranges.end(axis));
      if (!begin || !end || *end > *begin + kShortAxis) break;
      short_axes[v] |= 1U << axis;
    }
  });
  move_axes_inside(kernel, short_axes);
}

}  // namespace ly::passes
