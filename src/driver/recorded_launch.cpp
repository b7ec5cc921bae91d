#include "driver/recorded_launch.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <mutex>

#include "driver/engine.h"
#include "driver/footprint.h"
#include "driver/sampled_code.h"
#include "runtime/grid_executable.h"
#include "runtime/profiler.h"
#include "support/error.h"
#include "support/format.h"

namespace ly::driver {
namespace {

using runtime::Clock;

constexpr std::size_t kMostSeries = 4096;
/// Beside a launch that takes longer, finding the line that made it costs nothing.
constexpr std::chrono::microseconds kLongLaunch{30};
/// Of the others, one in so many gets its line. A prime does not fall in step with a loop.
constexpr std::int64_t kLaunchesPerCall = 17;
constexpr double kLeastBytesToFuse = 1 << 18;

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
  const Clock::time_point start = Clock::now();
  Recorder::Known fresh{std::move(executable), kernel_.plan_work(plain.key)};
  // Counters add to a loop's cost, and that decides the parts in which it adds up its totals.
  if (kernel_.engine().options().deterministic && fresh.plan.counts_in_loops) {
    fresh.why_uncounted = "they could change the rounding, which deterministic=True forbids";
  }
  note_own_work(start);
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

void RecordedLaunch::note_own_work(Clock::time_point start) {
  const Clock::time_point end = Clock::now();
  if (end - start < kLongLaunch) return;
  const std::lock_guard lock(recorder_.mutex);
  recorder_.own_work.emplace_back(start, end);
}

void RecordedLaunch::expect(const Kernel::Variant& variant, Compile compile) {
  if (variant.key.probing == Probing::none) return;
  {
    const std::lock_guard lock(recorder_.mutex);
    const auto found = recorder_.codes.find(variant.executable.get());
    if (found != recorder_.codes.end()) return samples_.expect(found->second);
  }
  const Clock::time_point start = Clock::now();
  CodeTotals fresh{.code = std::static_pointer_cast<const SampledCode>(variant.executable),
                   .counting_lanes = nullptr,
                   .is_slowed_by_counting = counts_ && counting_is_slow_,
                   .is_banded = variant.fallbacks.is_banded,
                   .widenings = passes::find_widenings(kernel_.frontend()),
                   .tasks = {}};
  for (std::size_t number = 0; number < fresh.code->info().tasks.size(); ++number) {
    fresh.tasks.emplace_back().has_masks =
        passes::has_masks(fresh.code->deep(), fresh.code->task(number));
  }
  if (!fresh.is_banded && std::ranges::any_of(fresh.tasks, &TaskTotals::has_masks)) {
    VariantKey key = variant.key;
    key.probing = Probing::counting_lanes;
    fresh.counting_lanes = std::static_pointer_cast<const SampledCode>(compile(key).executable);
    const KernelInfo& twin = fresh.counting_lanes->info();
    LY_ASSERT(twin.slot_count == fresh.code->info().slot_count + 1 &&
              twin.tasks.size() == fresh.tasks.size());
  }
  note_own_work(start);
  const std::lock_guard lock(recorder_.mutex);
  samples_.expect(
      recorder_.codes.try_emplace(variant.executable.get(), std::move(fresh)).first->second);
}

const Kernel::Variant& RecordedLaunch::begin(const VariantKey& key,
                                             std::span<const std::uint64_t> slots,
                                             Compile compile) {
  VariantKey wanted = key;
  if (kernel_.engine().can_probe()) wanted.probing = Probing::sampled;
  const Kernel::Variant* chosen = &compile(wanted);
  slots_.assign(slots.begin(), slots.end());
  learn(*chosen);
  // On a GPU, even counters outside loops cost launches.
  counting_is_slow_ = known_->plan.counts_in_loops || chosen->on_grid != nullptr;
  if (must_count()) {
    const Clock::time_point start = Clock::now();
    wanted.counts_work = true;
    try {
      chosen = &compile(wanted);
      counts_ = true;
    } catch (const Error& refusal) {  // Such as that of a device without 64-bit atomics.
      const std::lock_guard lock(recorder_.mutex);
      known_->why_uncounted = strf("the device refused them: {}", refusal.what());
    }
    note_own_work(start);
  }
  expect(*chosen, compile);
  excused_ = {};
  start_ = Clock::now();
  return *chosen;
}

const Kernel::Variant& RecordedLaunch::turn_to(const VariantKey& key, Compile compile) {
  const Clock::time_point start = Clock::now();
  const Kernel::Variant& variant = compile(key);
  if (key.counts_work) note_own_work(start);
  expect(variant, compile);
  excused_ += Clock::now() - start;
  return variant;
}

void RecordedLaunch::end(const std::byte* results, std::uint64_t host_arrays) {
  const Clock::time_point end = Clock::now();
  const passes::WorkPlan& plan = known_->plan;
  if (counts_) {
    std::vector<std::int64_t> counted(static_cast<std::size_t>(plan.counters));
    std::memcpy(counted.data(), results + kernel_.info().results.size() * sizeof(Bits),
                counted.size() * sizeof(Bits));
    work_ = std::make_shared<passes::LaunchWork>(plan.evaluate(counted, slots_.data()));
    const std::lock_guard lock(recorder_.mutex);
    Recorder::Series& series = known_->series[values_of(plan.size_slots)];
    series.work = work_;
    series.inputs = values_of(plan.input_slots);
    series.next_to_count = next_sample_after(series.launches);
  }
  record(end, host_arrays);
}

void RecordedLaunch::end_early() {
  if (start_ == Clock::time_point() || kernel_.engine().accelerator() != nullptr) return;
  work_ = nullptr;
  is_borrowed_ = true;
  record(Clock::now(), 0);
}

void RecordedLaunch::add_event(const LaunchTotals& totals, Clock::time_point end,
                               const SourceLocation& call, bool could_fuse) {
  LaunchEvent& event =
      recorder_.events.emplace_back(LaunchEvent{&totals, thread_number(), start_, end});
  if (call.line != 0) {
    event.call = &recorder_.calls.try_emplace({call.file, call.line}, call).first->second;
  }
  if (!could_fuse) return;
  const std::vector<ir::Array>& arrays = kernel_.frontend().arrays;
  for (const auto& [number, used] : work_->arrays) {
    if (number >= std::ssize(arrays)) continue;
    const ir::Array& array = arrays[static_cast<std::size_t>(number)];
    const auto first = static_cast<std::uint64_t>(array.offset * byte_size(array.element));
    event.data.emplace_back(slots_[static_cast<std::size_t>(array.slot)] + first, used.touched);
  }
}

void RecordedLaunch::record(Clock::time_point end, std::uint64_t host_arrays) {
  runtime::Nanoseconds time = end - start_ - excused_;
  if (kernel_.engine().accelerator() != nullptr) time = runtime::Profiler::latest_launch();
  const passes::WorkPlan& plan = known_->plan;
  const std::int64_t number = recorder_.launches++;
  const bool is_traced = number < static_cast<std::int64_t>(Recorder::kMostEvents);
  const bool could_fuse = work_ && plan.is_made_of_stencils && host_arrays == 0 &&
                          !kernel_.engine().is_fusing() &&
                          working_set_of(*work_) >= kLeastBytesToFuse;
  const bool wants_call =
      is_traced && (could_fuse || time > kLongLaunch || number % kLaunchesPerCall == 0);
  const SourceLocation call =
      wants_call && recorder_.find_call ? recorder_.find_call() : SourceLocation{};

  const std::lock_guard lock(recorder_.mutex);
  const int size_class = work_ ? static_cast<int>(4 * std::log2(1 + working_set_of(*work_))) : -1;
  const bool is_slowed = counts_ && counting_is_slow_;
  LaunchTotals& totals = recorder_.totals[{executable_, size_class, is_slowed}];
  if (totals.launches++ == 0) {
    totals.kernel = kernel_.info().name;
    totals.tasks_in_launch = tasks_;
    totals.has_results = !kernel_.info().results.empty();
    for (const passes::TaskPlan& task : plan.tasks) totals.loops.push_back(task.where);
    totals.why_uncounted = known_->why_uncounted;
    totals.is_slowed_by_counting = is_slowed;
  }
  totals.seconds += time.count() * 1e-9;
  totals.estimates_bytes |= plan.estimates_bytes || is_borrowed_;
  totals.estimates_flops |= plan.estimates_flops || is_borrowed_;
  if (work_) add_work(totals, host_arrays);
  samples_.add_to(recorder_, is_traced);
  recorder_.last_end = end;
  if (is_traced) add_event(totals, end, call, could_fuse);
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
