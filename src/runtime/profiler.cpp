#include "runtime/profiler.h"

#include <algorithm>
#include <mutex>
#include <numeric>

#include "support/format.h"

namespace ly::runtime {
namespace {

thread_local Nanoseconds latest{};

}  // namespace

Nanoseconds Profiler::latest_launch() { return latest; }

void Profiler::record(const KernelInfo& kernel, std::uint64_t serial,
                      std::span<const Nanoseconds> times) {
  latest = std::accumulate(times.begin(), times.end(), Nanoseconds());
  const std::lock_guard lock(mutex_);
  for (std::size_t number = 0; number < times.size(); ++number) {
    const auto [entry, is_new] = positions_.try_emplace({serial, number}, tasks_.size());
    if (is_new) {
      const TaskInfo& task = kernel.tasks[number];
      std::string kind = task.policy == ThreadPolicy::serial ? "serial" : "range_for";
      if (!task.where.loop_name.empty()) kind = strf("{}_{}", task.where.loop_name, kind);
      tasks_.push_back({.name = strf("{}_c{}_0_kernel_{}_{}", kernel.name, serial, number, kind)});
    }
    const Nanoseconds time = times[number];
    Task& task = tasks_[entry->second];
    ++task.count;
    task.total += time;
    task.min = std::min(task.min, time);
    task.max = std::max(task.max, time);

    if (trace_.size() == kTraceLength) trace_.pop_front();
    trace_.emplace_back(entry->second, time);
  }
}

std::vector<Profiler::Task> Profiler::tasks() const {
  const std::lock_guard lock(mutex_);
  return tasks_;
}

std::vector<std::pair<std::size_t, Nanoseconds>> Profiler::trace() const {
  const std::lock_guard lock(mutex_);
  return {trace_.begin(), trace_.end()};
}

void Profiler::clear() {
  const std::lock_guard lock(mutex_);
  positions_.clear();
  tasks_.clear();
  trace_.clear();
}

}  // namespace ly::runtime
