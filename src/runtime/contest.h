#pragma once

#include <atomic>
#include <cstdint>

#include "runtime/clock.h"
#include "runtime/task_history.h"

namespace ly::runtime {

/// Chooses between a task's own schedule and its rival, by the times of real launches. Trials wait
/// until the task has run so long that they cost little, and come ever more seldom.
/// Launches that race may lose each other's updates, which costs nothing but accuracy.
class Contest {
 public:
  /// Whether the next launch should take the rival.
  bool wants_rival() const;
  void record(bool was_rival, Nanoseconds time, std::int64_t iterations);

  TaskHistory history_of_rival;

 private:
  void end_trial(bool challenger_wins);

  std::atomic<bool> rival_leads_{false};
  std::atomic<double> seconds_{0};  // In all launches.
  std::atomic<double> next_trial_{0.25};
  std::atomic<int> turn_{0};  // 0 between trials. The challenger has the odd turns.
  // The least time for an iteration, in the present trial.
  std::atomic<double> leader_best_{0};
  std::atomic<double> challenger_best_{0};
};

}  // namespace ly::runtime
