#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "runtime/clock.h"
#include "support/function_ref.h"

namespace ly::runtime {

/// Threads that help a caller with one job at a time. Between jobs they spin briefly, then sleep.
class ThreadPool {
 public:
  /// Worker threads start when a job first needs them.
  ThreadPool();
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  /// Calls `job(0)` here, and offers `job(1)` to `job(threads - 1)` each to its own worker. An
  /// offer that is still open when `job(0)` returns is withdrawn, so a slow wake-up delays nobody
  /// and `job(0)` must be able to do all the work. `waiting` is called now and then while workers
  /// are slow to finish. Neither may throw.
  void run(int threads, FunctionRef<void(int)> job, FunctionRef<void()> waiting);

  /// Whether every worker is asleep, or none has started.
  bool is_asleep() const;

  /// How long a worker spins for the next job. It covers the Python between two launches.
  static constexpr std::chrono::microseconds kSpinTime{150};

 private:
  struct Worker;

  void grow(int workers);
  void serve(Worker& worker);
  bool await_offer(Worker& worker);
  void wake_sleepers();

  std::vector<std::unique_ptr<Worker>> workers_;
  std::atomic<std::uint32_t> alarm_{0};  ///< All sleep on this, so that one system call wakes all.
  bool can_grow_ = true;
};

}  // namespace ly::runtime
