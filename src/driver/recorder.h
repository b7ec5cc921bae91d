#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "passes/work/plan.h"
#include "support/os/fork.h"

namespace ly::driver {

/// Copies in one direction that a launch would need if the kernel ran on a device.
struct Copies {
  double count = 0;
  double bytes = 0;

  void add(double more_bytes) {
    count += more_bytes > 0 ? 1 : 0;
    bytes += more_bytes;
  }
};

/// Totals over launches of one compiled kernel, whose working sets are about equal.
struct LaunchTotals {
  std::string kernel;
  std::int64_t launches = 0;
  double seconds = 0;
  int tasks_in_launch = 0;
  bool has_results = false;

  std::vector<passes::TaskWork> tasks;  ///< Empty if the work could not be counted.
  std::string why_uncounted;
  double working_set = 0;
  bool estimates_bytes = false;
  bool estimates_flops = false;
  bool is_slowed_by_counting = false;

  Copies host_arrays_in;  ///< Of arguments that are not ours, and so would stay on the host.
  Copies host_arrays_out;
  Copies everything_in;  ///< Of all that it reads.
  Copies everything_out;
};

/// What `liangyi profile` learns of the launches of one engine. `RecordedLaunch` fills it.
struct Recorder {
  /// Launches of a kernel with equal `size_slots`, and the last of them that was counted.
  struct Series {
    std::int64_t launches = 0;
    std::int64_t next_to_count = 1;
    std::vector<std::uint64_t> inputs;
    std::shared_ptr<const passes::LaunchWork> work;
  };

  struct Known {
    std::shared_ptr<const void> executable;  ///< Kept, so that no other takes its address.
    passes::WorkPlan plan;
    std::string why_uncounted;
    std::map<std::vector<std::uint64_t>, Series> series;
  };

  std::atomic<std::int64_t> launches = 0;
  ForkSafeMutex mutex;                 ///< Guards the rest.
  std::map<const void*, Known> known;  ///< By executable.
  /// By executable, the class of the working set, and whether counting slowed the launch.
  std::map<std::tuple<const void*, int, bool>, LaunchTotals> totals;
};

}  // namespace ly::driver
