#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "runtime/clock.h"
#include "support/kernel_abi.h"

namespace ly::runtime {

/// How long a unit of a task takes on one thread: the compiler's estimate, until a launch is timed.
/// Launches that race may lose each other's updates, which costs nothing but accuracy.
class TaskHistory {
 public:
  void start_from(const TaskInfo& task) {
    is_steady_ = !task.cost_is_guess;
    constexpr double kCyclesPerNanosecond = 3;
    const auto cycles = static_cast<double>(std::max<std::int64_t>(task.cost_per_unit, 1));
    per_unit_.store(cycles / kCyclesPerNanosecond, std::memory_order_relaxed);
  }

  Nanoseconds per_unit() const { return Nanoseconds(per_unit_.load(std::memory_order_relaxed)); }
  bool is_measured() const { return measured_.load(std::memory_order_relaxed); }

  /// Of the latest launch; 0 before the first.
  std::int64_t iterations() const { return iterations_.load(std::memory_order_relaxed); }
  void note_iterations(std::int64_t count) { iterations_.store(count, std::memory_order_relaxed); }

  /// Counts a launch, and says whether to time it even though it is short.
  bool count_launch() {
    const std::uint32_t launch = launches_.load(std::memory_order_relaxed);
    launches_.store(launch + 1, std::memory_order_relaxed);
    return launch < 4 || launch % 64 == 0;
  }

  void record(Nanoseconds time, std::int64_t units) {
    if (units == 0) return;
    // Reading the clock and entering the task are not costs of each unit.
    constexpr double kOverhead = 60;
    const double work = std::max({time.count() - kOverhead, time.count() / 2, 1.0});
    double latest = work / static_cast<double>(units);
    // Straight-line code that is suddenly far slower was preempted.
    if (is_steady_ && is_measured()) latest = std::min(latest, 4 * per_unit().count());
    per_unit_.store(latest, std::memory_order_relaxed);
    measured_.store(true, std::memory_order_relaxed);
  }

 private:
  std::atomic<double> per_unit_{1};
  std::atomic<std::int64_t> iterations_{0};
  std::atomic<std::uint32_t> launches_{0};
  std::atomic<bool> measured_{false};
  bool is_steady_ = true;
};

}  // namespace ly::runtime
