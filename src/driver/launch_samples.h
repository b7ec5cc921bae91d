#pragma once

#include <cstdint>
#include <forward_list>
#include <map>
#include <optional>
#include <vector>

#include "driver/recorder.h"
#include "runtime/launch_watcher.h"

namespace ly::driver {

/// Gathers where the threads of one launch on a CPU spend their time, and how full their lanes are.
class LaunchSamples final : public runtime::LaunchWatcher {
 public:
  LaunchSamples();

  /// The launch may run tasks of this code. Not while its threads are at work.
  void expect(CodeTotals& code) { codes_.push_back(&code); }
  /// After the launch, under the recorder's lock.
  void add_to(Recorder& recorder, bool is_traced);

  void watch(const TaskInfo& task, FunctionRef<void()> work) override;
  bool substitute(const TaskInfo& task, const std::uint64_t* slots,
                  FunctionRef<void(RunFunction, const std::uint64_t*)> run) override;

 private:
  /// What one thread did for one task.
  struct Stint {
    CodeTotals* code = nullptr;
    std::size_t task = 0;
    int thread = 0;
    runtime::Clock::time_point first{};
    runtime::Clock::time_point last{};
    runtime::Nanoseconds busy{};
    std::map<std::uint32_t, std::int64_t> samples{};  ///< By location.
    std::map<std::uint32_t, passes::LaneCount> lanes{};
  };

  /// That of the calling thread. Null for a task of some other code, such as a copy's.
  Stint* stint_for(const TaskInfo& task);

  /// The launch's time in banded code, over that of all its threads.
  double banded_time_per_busy() const;

  const std::uint64_t serial_;
  std::vector<CodeTotals*> codes_;
  ForkSafeMutex mutex_;  ///< Guards the list, but each entry is its thread's.
  std::forward_list<Stint> stints_;
};

}  // namespace ly::driver
