#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "driver/options.h"
#include "driver/weak_list.h"
#include "runtime/caller.h"
#include "support/os/fork.h"

namespace ly::driver {

class TieredCode;

/// The kernels of a program that are still partly interpreted, and the ways to wait for them.
class Tiers {
 public:
  Tiers(const Options& options, int threads);

  const Hooks& hooks() const { return options_.hooks; }
  /// For the compiler.
  int threads() const { return threads_; }
  bool may_interpret() const { return may_interpret_; }
  /// Whether a task that can be interpreted is ever compiled.
  bool may_compile() const { return options_.tier <= Tier::compiled; }
  bool takes_over_at_once() const { return options_.tier == Tier::taken_over; }
  /// Kernels to come are compiled before they run, so that they can be timed.
  void stop_interpreting() { may_interpret_ = false; }

  void add(const std::shared_ptr<TieredCode>& code);
  /// Has all of them compiled, and does not wait.
  void request_all();
  /// Waits for one more part of those that have been requested. Returns an estimate of the seconds
  /// that one thread needs for the rest, which is 0 only if there are none.
  double wait_for_next(runtime::Caller& caller);

  /// Counts the calls of `end_round`, which is what `ti.sync` makes.
  std::uint64_t round() const { return round_.load(std::memory_order_relaxed); }
  /// A task of an earlier round has been interpreted again.
  void note_loop() { is_in_loop_ = true; }
  /// In a loop it waits for the compiler, so that the rounds to come can be timed.
  void end_round(runtime::Caller& caller);

  /// For tests.
  struct {
    std::atomic<std::int64_t> interpreted_tasks = 0;
    std::atomic<std::int64_t> compiled_parts = 0;
    std::atomic<std::int64_t> compiled_loops = 0;
  } counts;

 private:
  std::vector<std::shared_ptr<TieredCode>> living();

  const Options& options_;
  int threads_;
  std::atomic<bool> may_interpret_;
  std::atomic<std::uint64_t> round_ = 0;
  std::atomic<bool> is_in_loop_ = false;
  ForkSafeMutex mutex_;
  WeakList<TieredCode> codes_;
};

}  // namespace ly::driver
