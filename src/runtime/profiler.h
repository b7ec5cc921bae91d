#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "runtime/clock.h"
#include "support/kernel_abi.h"
#include "support/os/fork.h"

namespace ly::runtime {

/// Collects how long each task ran. Any thread may use it.
class Profiler {
 public:
  struct Task {
    std::string name;  ///< The kernel's, then its number, the task's number and its kind.
    std::int64_t count = 0;
    Nanoseconds total{};
    Nanoseconds min = Nanoseconds::max();
    Nanoseconds max{};
  };

  /// Records one launch, with a time for each task that ran. `serial` tells apart kernels of the
  /// same name.
  void record(const KernelInfo& kernel, std::uint64_t serial, std::span<const Nanoseconds> times);

  /// In the order in which they first ran.
  std::vector<Task> tasks() const;
  /// The latest runs, oldest first, each as a position in `tasks()` and a time.
  std::vector<std::pair<std::size_t, Nanoseconds>> trace() const;
  void clear();
  /// The time of all tasks of the launch that this thread recorded last.
  static Nanoseconds latest_launch();

  static constexpr std::size_t kTraceLength = 1'000'000;

 private:
  mutable ForkSafeMutex mutex_;
  std::map<std::pair<std::uint64_t, std::size_t>, std::size_t> positions_;
  std::vector<Task> tasks_;
  std::deque<std::pair<std::size_t, Nanoseconds>> trace_;
};

}  // namespace ly::runtime
