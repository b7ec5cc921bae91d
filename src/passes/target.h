#pragma once

#include <cstdint>

#include "support/kernel_abi.h"
#include "support/machine.h"

namespace ly::passes {

/// The processor to compile for, and the variant that is wanted.
struct Target {
  MachineModel machine = model_of(InstructionSet::avx2);

  /// Lanes for every loop that may have them (1, 2, 4, 8, 16, 32 or 64); 0 asks the cost model.
  int lanes = 0;
  /// Unless it is 0, each task gets a random schedule, and not the fastest.
  std::uint64_t schedule_seed = 0;
  /// No task will run on two threads, so no update needs an atomic or a private copy.
  bool one_thread = false;
  Fallbacks fallbacks{};
  /// Float reductions go through private copies too, and what else depends on timing gets a single
  /// thread. See `runtime::ExecutorOptions`.
  bool deterministic = false;
};

}  // namespace ly::passes
