#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/caller.h"
#include "runtime/compiled_kernel.h"

namespace ly::runtime {

/// Runs the tasks of a kernel that have no machine code yet, more slowly and to the same bits. Any
/// thread may call it, and a signal may leave `measure` and `run` as it may machine code.
class FirstTier {
 public:
  explicit FirstTier(std::size_t tasks) : compiled_(tasks) {}

  /// Null until the task has machine code.
  const CompiledKernel::Entry* compiled(std::size_t task) const {
    return compiled_[task].load(std::memory_order_acquire);
  }

  virtual void measure(std::size_t task, const std::uint64_t* slots, Host* host,
                       std::int64_t* out) = 0;
  /// Learns that so many units are to run. Returns whether they had better wait for machine code.
  virtual bool announce(std::size_t task, std::int64_t units) = 0;
  /// The same question for the units that are left, which may have proved slow.
  virtual bool should_wait(std::size_t task) = 0;
  /// Sleeps until there is machine code, or for a moment.
  virtual void pause(std::size_t task) = 0;
  /// Asks for the machine code of all tasks, and does not wait.
  virtual void request_all() = 0;
  /// Throws if the caller does.
  virtual void wait_for(std::size_t task, Caller& caller) = 0;
  virtual void run(std::size_t task, const std::uint64_t* slots, Host* host, std::int64_t begin,
                   std::int64_t end) = 0;

 protected:
  ~FirstTier() = default;

  std::vector<std::atomic<const CompiledKernel::Entry*>> compiled_;
};

}  // namespace ly::runtime
