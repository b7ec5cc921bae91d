#pragma once

#include <memory>
#include <vector>

#include "support/kernel_abi.h"

namespace ly::runtime {

class FirstTier;

/// Code that is ready to launch.
struct CompiledKernel {
  struct Entry {
    RunFunction run = nullptr;
    MeasureFunction measure = nullptr;  ///< Null for a serial task.
  };

  KernelInfo info;
  std::vector<Entry> entries;  ///< One for each of `info.tasks`.
  std::shared_ptr<void> code;  ///< Owns the executable memory.
  /// Runs the tasks whose entries are null, and finds their machine code. `code` owns it.
  FirstTier* first_tier = nullptr;
};

}  // namespace ly::runtime
