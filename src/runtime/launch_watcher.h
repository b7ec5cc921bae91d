#pragma once

#include <cstdint>

#include "support/function_ref.h"
#include "support/kernel_abi.h"

namespace ly::runtime {

/// Sees all that the threads of a launch do, for a profile. Any of them may call it.
class LaunchWatcher {
 public:
  /// Calls `work`, which is some of the calling thread's share of a task.
  virtual void watch(const TaskInfo& task, FunctionRef<void()> work) = 0;

  /// Is offered each slice of a parallel task. If it returns true, it has called `run` with other
  /// code and slots, which have the same effects.
  virtual bool substitute(const TaskInfo& task, const std::uint64_t* slots,
                          FunctionRef<void(RunFunction, const std::uint64_t*)> run) = 0;

 protected:
  ~LaunchWatcher() = default;
};

}  // namespace ly::runtime
