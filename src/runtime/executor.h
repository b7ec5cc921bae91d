#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/caller.h"
#include "runtime/clock.h"
#include "runtime/compiled_kernel.h"
#include "runtime/spans.h"

namespace ly::runtime {

class Contest;
class Launch;
class Profiler;
class TaskHistory;
struct Team;

/// A compiled kernel, and what its launches have shown of its cost. Any thread may launch it.
class Executable {
 public:
  /// With `flush_denormals` (fast maths), denormal floats count as zero while the kernel runs.
  /// Its tasks run in bands only if it knows the size of the last cache.
  Executable(CompiledKernel kernel, bool flush_denormals, std::int64_t cache_bytes = 0);
  ~Executable();
  Executable(const Executable&) = delete;
  Executable& operator=(const Executable&) = delete;

  const KernelInfo& info() const { return kernel_.info; }
  const CompiledKernel& kernel() const { return kernel_; }
  /// Tells apart kernels of one name.
  std::uint64_t serial() const { return serial_; }

  /// It has no results, and all of its tasks `may_be_banded`.
  bool may_be_deferred() const { return may_be_deferred_; }
  /// How many times over some tasks filled the last cache when they last ran.
  double caches_filled(Span tasks) const;

 private:
  friend class BandedRun;
  friend class Executor;

  CompiledKernel kernel_;
  bool flush_denormals_;
  std::int64_t cache_bytes_;
  bool may_be_deferred_;
  std::uint64_t serial_;
  // One for each task.
  std::vector<TaskHistory> history_;
  std::vector<Contest> contests_;
};

struct ExecutorOptions {
  int max_threads = 0;  ///< 0 for as many as affinity and cgroup limits allow.
  /// Share every task that may be shared, however short. For tests.
  bool always_share = false;
  /// Cut a task with private copies into parts that depend on its size alone, give each part a
  /// copy, and merge them in order.
  bool deterministic = false;
  /// Of each thread of a task that recurses; 0 for the usual.
  std::int64_t stack_bytes = 0;
  /// The most bytes that private scatter copies may take.
  std::int64_t copy_budget = std::int64_t{512} << 20;
};

/// Runs kernels on the CPU. Several threads may use one at once, and it survives `fork`.
class Executor {
 public:
  explicit Executor(const ExecutorOptions& options = {});
  ~Executor();
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  /// The most threads that a task runs on, the caller's among them.
  int threads() const { return options_.max_threads; }
  const ExecutorOptions& options() const { return options_; }

  /// Times every task from now on. Not while launches run.
  void start_profiling();
  /// Null unless profiling.
  Profiler* profiler() const { return profiler_.get(); }

  /// Runs all tasks of a kernel. `slots` has `info().slot_count` entries, of which the caller has
  /// filled the front end's, `kScratchSlot` and `kSeedSlot`. Throws `Error`, of kind `assertion`,
  /// for the first `fail` instruction that ran; no task starts after the one that failed. A
  /// memory fault is an `Error` of kind `runtime`.
  void launch(Executable& executable, std::uint64_t* slots, Caller& caller);

  // For tests.
  std::atomic<std::int64_t> deferred_launches = 0;
  std::atomic<std::int64_t> banded_tasks = 0;

 private:
  friend class BandedRun;
  friend class ParallelTask;

  Team& team();
  /// Runs neighbouring tasks of a launch band by band, or returns false. Adds to `times`.
  bool try_bands(Executable& executable, std::uint64_t* slots, Span tasks, Launch& launch,
                 std::vector<Nanoseconds>& times);

  ExecutorOptions options_;
  std::atomic<Team*> team_{nullptr};
  std::unique_ptr<Profiler> profiler_;
};

}  // namespace ly::runtime
