#include "driver/launch_samples.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <random>

#include "driver/sampled_code.h"
#include "support/os/sampler.h"

namespace ly::driver {
namespace {

using runtime::Clock;
using runtime::Nanoseconds;

// Counting lanes is slow, so after a task's first moments only a few slices do it, at random.
constexpr Nanoseconds kAlwaysCounted = std::chrono::milliseconds(1);
constexpr double kLeastCountedShare = 1.0 / 128;

std::uint64_t next_serial() {
  static constinit std::atomic<std::uint64_t> count{0};
  return ++count;
}

std::uint32_t location_of(std::uintptr_t address, const CodeTotals& totals) {
  std::optional<std::uint32_t> location = totals.code->location_at(address);
  if (!location && totals.counting_lanes) location = totals.counting_lanes->location_at(address);
  return location.value_or(0);
}

}  // namespace

LaunchSamples::LaunchSamples() : serial_(next_serial()) {}

LaunchSamples::Stint* LaunchSamples::stint_for(const TaskInfo& task) {
  static constinit thread_local struct {
    std::uint64_t launch = 0;
    const TaskInfo* task = nullptr;
    Stint* stint = nullptr;
  } latest;
  if (latest.launch == serial_ && latest.task == &task) return latest.stint;
  latest = {serial_, &task, nullptr};
  for (CodeTotals* code : codes_) {
    const std::vector<TaskInfo>& tasks = code->code->info().tasks;
    if (std::less()(&task, tasks.data()) || !std::less()(&task, tasks.data() + tasks.size()))
      continue;
    const std::lock_guard lock(mutex_);
    stints_.push_front({code, static_cast<std::size_t>(&task - tasks.data()), thread_number()});
    latest.stint = &stints_.front();
    break;
  }
  return latest.stint;
}

void LaunchSamples::watch(const TaskInfo& task, FunctionRef<void()> work) {
  Stint* stint = stint_for(task);
  if (stint == nullptr) return work();
  start_sampling();
  const Clock::time_point start = Clock::now();
  work();
  stint->last = Clock::now();
  const Samples samples = stop_sampling();
  if (stint->first == Clock::time_point()) stint->first = start;
  stint->busy += stint->last - start;
  for (const std::uintptr_t address : samples.addresses) {
    stint->samples[location_of(address, *stint->code)] += samples.weight;
  }
}

bool LaunchSamples::substitute(const TaskInfo& task, const std::uint64_t* slots,
                               FunctionRef<void(RunFunction, const std::uint64_t*)> run) {
  Stint* stint = stint_for(task);
  if (stint == nullptr) return false;
  const TaskTotals& totals = stint->code->tasks[stint->task];
  const SampledCode* counting = stint->code->counting_lanes.get();
  if (counting == nullptr || !totals.has_masks) return false;

  static thread_local std::minstd_rand random(static_cast<unsigned>(thread_number()) + 1);
  const Nanoseconds so_far = Nanoseconds(totals.busy_nanoseconds) + stint->busy;
  const double chance =
      std::max(kAlwaysCounted / std::max(so_far, kAlwaysCounted), kLeastCountedShare);
  if (!std::bernoulli_distribution(chance)(random)) return false;

  std::vector<passes::LaneCount> table(counting->deep().locations.size());
  std::vector<std::uint64_t> own(slots, slots + counting->info().slot_count - 1);
  own.push_back(std::bit_cast<std::uint64_t>(table.data()));
  run(counting->kernel().entries[stint->task].run, own.data());
  for (std::uint32_t location = 0; location < table.size(); ++location) {
    if (table[location].all == 0) continue;
    stint->lanes[location].live += table[location].live / chance;
    stint->lanes[location].all += table[location].all / chance;
  }
  return true;
}

double LaunchSamples::banded_time_per_busy() const {
  Clock::time_point first = Clock::time_point::max();
  Clock::time_point last = Clock::time_point::min();
  Nanoseconds busy{};
  for (const Stint& stint : stints_) {
    if (!stint.code->is_banded || stint.first == Clock::time_point()) continue;
    first = std::min(first, stint.first);
    last = std::max(last, stint.last);
    busy += stint.busy;
  }
  // Other tasks may have run in between, which must not count.
  return busy.count() > 0 ? std::min((last - first) / busy, 1.0) : 0;
}

// Unless they are banded, tasks run one after another, so the stints of each are neighbours.
void LaunchSamples::add_to(Recorder& recorder, bool is_traced) {
  const double time_per_busy = banded_time_per_busy();
  for (auto stint = stints_.begin(); stint != stints_.end();) {
    const CodeTotals* code = stint->code;
    const std::size_t number = stint->task;
    TaskTotals& totals = stint->code->tasks[number];
    Clock::time_point first = Clock::time_point::max();
    Clock::time_point last = Clock::time_point::min();
    for (; stint != stints_.end() && stint->code == code && stint->task == number; ++stint) {
      if (stint->first == Clock::time_point()) continue;
      first = std::min(first, stint->first);
      last = std::max(last, stint->last);
      totals.busy_nanoseconds += static_cast<std::int64_t>(stint->busy.count());
      if (code->is_banded) totals.time += stint->busy * time_per_busy;
      totals.busy_by_thread[stint->thread] += stint->busy;
      for (const auto& [location, count] : stint->samples) totals.samples[location] += count;
      for (const auto& [location, count] : stint->lanes) {
        totals.lanes[location].live += count.live;
        totals.lanes[location].all += count.all;
      }
      if (is_traced && recorder.stints.size() < Recorder::kMostEvents) {
        recorder.stints.push_back({code, number, stint->thread, stint->first, stint->last});
      }
    }
    if (first < last && !code->is_banded) totals.time += last - first;
  }
}

}  // namespace ly::driver
