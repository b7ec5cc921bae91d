#include "driver/recorded_launch.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <mutex>

#include "driver/engine.h"
#include "driver/footprint.h"
#include "runtime/grid_executable.h"
#include "runtime/profiler.h"
#include "support/error.h"

namespace ly::driver {
namespace {

constexpr std::size_t kMostSeries = 4096;

/// Launches 1, 4 and 16, and then one whenever their number has grown by half.
std::int64_t next_sample_after(std::int64_t launch) {
  return launch < 16 ? 4 * launch : launch + launch / 2;
}

double working_set_of(const passes::LaunchWork& work) {
  double bytes = 0;
  for (const auto& [number, array] : work.arrays) bytes += array.touched;
  return bytes;
}

}  // namespace

std::vector<std::uint64_t> RecordedLaunch::values_of(const std::vector<int>& slots) const {
  std::vector<std::uint64_t> values;
  values.reserve(slots.size());
  for (const int slot : slots) values.push_back(slots_[static_cast<std::size_t>(slot)]);
  return values;
}

void RecordedLaunch::learn(const Kernel::Variant& plain) {
  std::shared_ptr<const void> executable = plain.executable;
  if (!executable) executable = plain.on_grid;
  executable_ = executable.get();
  const KernelInfo& info = plain.executable ? plain.executable->info() : plain.on_grid->info();
  tasks_ = static_cast<int>(info.tasks.size());
  {
    const std::lock_guard lock(recorder_.mutex);
    if (const auto found = recorder_.known.find(executable_); found != recorder_.known.end()) {
      known_ = &found->second;
      return;
    }
  }
  Recorder::Known fresh{std::move(executable), kernel_.plan_work(plain.key)};
  const std::lock_guard lock(recorder_.mutex);
  known_ = &recorder_.known.try_emplace(executable_, std::move(fresh)).first->second;
}

bool RecordedLaunch::must_count() {
  const passes::WorkPlan& plan = known_->plan;
  const std::lock_guard lock(recorder_.mutex);
  if (!known_->why_uncounted.empty()) return false;
  if (known_->series.size() >= kMostSeries) known_->series.clear();
  Recorder::Series& series = known_->series[values_of(plan.size_slots)];
  ++series.launches;
  if (plan.counters == 0 && !series.work) {
    series.work = std::make_shared<passes::LaunchWork>(plan.evaluate({}, slots_.data()));
  }
  work_ = series.work;
  if (!work_) return true;
  if (!plan.depends_on_data && series.inputs == values_of(plan.input_slots)) return false;
  if (plan.counters == 0) return false;
  is_borrowed_ = counting_is_slow_ && series.launches < series.next_to_count;
  return !is_borrowed_;
}

const Kernel::Variant& RecordedLaunch::begin(
    const Kernel::Variant& plain, std::span<const std::uint64_t> slots,
    FunctionRef<const Kernel::Variant&(const VariantKey&)> compile) {
  slots_.assign(slots.begin(), slots.end());
  learn(plain);
  // On a GPU, even counters outside loops cost launches.
  counting_is_slow_ = known_->plan.counts_in_loops || plain.on_grid != nullptr;
  const Kernel::Variant* chosen = &plain;
  if (must_count()) {
    VariantKey key = plain.key;
    key.counts_work = true;
    try {
      chosen = &compile(key);
      counts_ = true;
    } catch (const Error& refusal) {  // Such as that of a device without 64-bit atomics.
      const std::lock_guard lock(recorder_.mutex);
      known_->why_uncounted = refusal.what();
    }
  }
  excused_ = {};
  start_ = runtime::Clock::now();
  return *chosen;
}

void RecordedLaunch::end(const std::byte* results, std::uint64_t host_arrays) {
  runtime::Nanoseconds time = runtime::Clock::now() - start_ - excused_;
  if (kernel_.engine().accelerator() != nullptr) time = runtime::Profiler::latest_launch();
  const passes::WorkPlan& plan = known_->plan;
  const std::size_t own_results = kernel_.info().results.size();
  if (counts_) {
    std::vector<std::int64_t> counted(static_cast<std::size_t>(plan.counters));
    std::memcpy(counted.data(), results + own_results * sizeof(Bits),
                counted.size() * sizeof(Bits));
    work_ = std::make_shared<passes::LaunchWork>(plan.evaluate(counted, slots_.data()));
  }

  const std::lock_guard lock(recorder_.mutex);
  ++recorder_.launches;
  if (counts_) {
    Recorder::Series& series = known_->series[values_of(plan.size_slots)];
    series.work = work_;
    series.inputs = values_of(plan.input_slots);
    series.next_to_count = next_sample_after(series.launches);
  }
  const int size_class = work_ ? static_cast<int>(4 * std::log2(1 + working_set_of(*work_))) : -1;
  const bool is_slowed = counts_ && counting_is_slow_;
  LaunchTotals& totals = recorder_.totals[{executable_, size_class, is_slowed}];
  if (totals.launches++ == 0) {
    totals.kernel = kernel_.info().name;
    totals.tasks_in_launch = tasks_;
    totals.has_results = own_results != 0;
    totals.why_uncounted = known_->why_uncounted;
    totals.is_slowed_by_counting = is_slowed;
  }
  totals.seconds += time.count() * 1e-9;
  totals.estimates_bytes |= plan.estimates_bytes || is_borrowed_;
  totals.estimates_flops |= plan.estimates_flops || is_borrowed_;
  if (work_) add_work(totals, host_arrays);
}

void RecordedLaunch::add_work(LaunchTotals& totals, std::uint64_t host_arrays) const {
  totals.working_set += working_set_of(*work_);
  totals.tasks.resize(work_->tasks.size());
  for (std::size_t k = 0; k < totals.tasks.size(); ++k) {
    passes::TaskWork& total = totals.tasks[k];
    const passes::TaskWork& task = work_->tasks[k];
    total.iterations += task.iterations;
    total.read += task.read;
    total.written += task.written;
    total.updated += task.updated;
    total.operations.f32 += task.operations.f32;
    total.operations.f64 += task.operations.f64;
    total.operations.other += task.operations.other;
  }
  for (const auto& [number, array] : work_->arrays) {
    totals.everything_in.add(array.read);
    totals.everything_out.add(array.written);
  }

  // A host array goes whole, and goes in unless all of it is overwritten.
  const std::vector<ArrayParameter>& parameters = kernel_.signature().arrays;
  for (std::size_t k = 0; k < parameters.size(); ++k) {
    const auto used = work_->arrays.find(parameters[k].array);
    if ((host_arrays >> std::min<std::size_t>(k, 63) & 1U) == 0 || used == work_->arrays.end()) {
      continue;
    }
    const Footprint array(parameters[k], slots_.data());
    const auto bytes = static_cast<double>(array.end() - array.begin());
    if (used->second.read > 0 || used->second.written < bytes) totals.host_arrays_in.add(bytes);
    if (parameters[k].is_written) totals.host_arrays_out.add(bytes);
  }
}

}  // namespace ly::driver
