#pragma once

#include <functional>
#include <string_view>

#include "ir/kernel.h"
#include "passes/target.h"

namespace ly::passes {

/// Sees the kernel after each pass, by the pass's name, and at the end of each stage.
using Observer = std::function<void(std::string_view step, const ir::Kernel& kernel)>;

/// Runs a pass, and then shows the kernel to the observer.
struct PassRunner {
  void operator()(std::string_view name, auto pass, const auto&... arguments) const {
    pass(kernel, arguments...);
    observe(name, kernel);
  }

  ir::Kernel& kernel;
  const Observer& observe;
};

/// The first half of every back end's pipeline. `for_lanes` shapes loops for a CPU's vectors.
void lower_to_shallow(ir::Kernel& kernel, bool for_lanes, const Observer& observe);

/// The same, with every call that can be inlined, and with the iterations that the program has.
void lower_for_checks(ir::Kernel& kernel, bool on_cpu);

/// Takes frontend IR to the deep IR that the CPU code generator reads. For `counts_lanes`, see
/// passes/work/count_lanes.h.
void lower_for_cpu(ir::Kernel& kernel, const Target& target, const Observer& observe,
                   bool counts_lanes = false);

}  // namespace ly::passes
