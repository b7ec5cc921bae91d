#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/caller.h"
#include "runtime/compiled_kernel.h"

namespace ly::runtime {

class TaskHistory;

/// A compiled kernel, and what its launches have shown of its cost. Any thread may launch it.
class Executable {
 public:
  /// With `flush_denormals` (fast maths), denormal floats count as zero while the kernel runs.
  Executable(CompiledKernel kernel, bool flush_denormals);
  ~Executable();
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  const KernelInfo& info() const { return kernel_.info; }
  const CompiledKernel& kernel() const { return kernel_; }

 private:
  friend class Launch;

  CompiledKernel kernel_;
  bool flush_denormals_;
  std::vector<TaskHistory> history_;  ///< One for each task.
};

struct ExecutorOptions {
  int max_threads = 0;  ///< 0 for as many as affinity and cgroup limits allow.
  /// Share every task that may be shared, however short. For tests.
  bool always_share = false;
};

/// Runs kernels on the CPU. Several threads may use one at once, and it survives `fork`.
class Executor {
 public:
  explicit Executor(const ExecutorOptions& options = {});
  ~Executor();
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  /// The most threads that a task runs on, the caller's among them.
  int threads() const;

  /// Runs all tasks of a kernel. `slots` has `info().slot_count` entries, of which the caller has
  /// filled the front end's, `kScratchSlot` and `kSeedSlot`. Throws `Error`, of kind `assertion`,
  /// for the first `fail` instruction that ran; no task starts after the one that failed.
  void launch(Executable& executable, std::uint64_t* slots, Caller& caller);

 private:
  friend class Launch;

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ly::runtime
