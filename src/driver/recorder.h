#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "passes/work/count_lanes.h"
#include "passes/work/hindrances.h"
#include "passes/work/plan.h"
#include "runtime/clock.h"
#include "support/os/fork.h"

namespace ly::driver {

class SampledCode;

/// Tells the calling thread from the others in a profile.
inline int thread_number() {
  static constinit std::atomic<int> count{0};
  static thread_local const int number = count++;
  return number;
}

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
  std::vector<SourceLocation> loops;    ///< One for each of those.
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

/// Totals over the runs of one task on a CPU.
struct TaskTotals {
  bool has_masks = false;
  runtime::Nanoseconds time{};  ///< From when the first thread began until the last had ended.
  std::atomic<std::int64_t> busy_nanoseconds = 0;
  std::map<int, runtime::Nanoseconds> busy_by_thread;
  // By location. 0 stands for the runtime's own work, such as merging private copies.
  std::map<std::uint32_t, std::int64_t> samples;
  std::map<std::uint32_t, passes::LaneCount> lanes;
};

struct CodeTotals {
  std::shared_ptr<const SampledCode> code;
  std::shared_ptr<const SampledCode> counting_lanes;  ///< Its twin, if any task `has_masks`.
  bool is_slowed_by_counting = false;
  bool is_banded = false;  ///< Its tasks take turns, and it has no twin.
  std::vector<passes::Widening> widenings;
  std::deque<TaskTotals> tasks;
};

struct LaunchEvent {
  const LaunchTotals* totals = nullptr;
  int thread = 0;
  runtime::Clock::time_point start;
  runtime::Clock::time_point end;
  const SourceLocation* call = nullptr;  ///< Null for most short launches.
  /// The address of each array and the bytes touched, if it is a long launch that could fuse.
  std::vector<std::pair<std::uint64_t, double>> data{};
};

/// From when a thread first worked on a run of a task, until it last did.
struct StintEvent {
  const CodeTotals* code = nullptr;
  std::size_t task = 0;
  int thread = 0;
  runtime::Clock::time_point start;
  runtime::Clock::time_point end;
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

  /// Only so many launches and stints are kept one by one.
  static constexpr std::size_t kMostEvents = 100'000;

  /// Gives the line of the program that is making a launch. It may be empty.
  std::function<SourceLocation()> find_call;

  std::atomic<std::int64_t> launches = 0;
  ForkSafeMutex mutex;                 ///< Guards the rest.
  std::map<const void*, Known> known;  ///< By executable.
  /// By executable, the class of the working set, and whether counting slowed the launch.
  std::map<std::tuple<const void*, int, bool>, LaunchTotals> totals;
  std::map<const void*, CodeTotals> codes;  ///< By executable.

  std::deque<LaunchEvent> events;
  std::deque<StintEvent> stints;
  std::map<std::pair<std::string, int>, SourceLocation> calls;
  runtime::Clock::time_point last_end;
  /// When it was planning, and compiling code that counts.
  std::vector<std::pair<runtime::Clock::time_point, runtime::Clock::time_point>> own_work;
};

}  // namespace ly::driver
