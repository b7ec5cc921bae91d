#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/cpu/compile.h"
#include "ir/kernel.h"
#include "support/grid_abi.h"

namespace ly::codegen {

struct GridOptions {
  GridTarget target;
  bool fast_math = true;  ///< Denormal floats may count as zero.
  bool verify = false;
  /// Stages to show: those of the IR, the name of a pass, or an emitter's own, such as "ptx".
  std::vector<std::string> show_stages;
  std::function<void(std::string_view stage, const std::string& text)> show;
  std::function<bool()> is_cancelled{};  ///< As in `CpuOptions`.

  bool shows(std::string_view stage) const;
};

/// Compiles frontend IR for a GPU. The image's `object` is what `Device::load` takes.
KernelImage compile_for_grid(ir::Kernel kernel, const GridOptions& options);

}  // namespace ly::codegen
