#pragma once

#include <memory>
#include <vector>

#include "support/kernel_abi.h"

namespace ly::runtime {

/// Machine code that is ready to launch.
struct CompiledKernel {
  struct Entry {
    RunFunction run = nullptr;
    MeasureFunction measure = nullptr;  ///< Null for a serial task.
  };

  KernelInfo info;
  std::vector<Entry> entries;  ///< One for each of `info.tasks`.
  std::shared_ptr<void> code;  ///< Owns the executable memory.
};

}  // namespace ly::runtime
