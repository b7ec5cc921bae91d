#include "runtime/executor.h"

#include <algorithm>
#include <span>
#include <utility>

#include "runtime/banded_run.h"
#include "runtime/contest.h"
#include "runtime/launch.h"
#include "runtime/notices.h"
#include "runtime/parallel_task.h"
#include "runtime/profiler.h"
#include "runtime/task_code.h"
#include "runtime/task_history.h"
#include "runtime/team.h"
#include "support/error.h"
#include "support/os/cpu_limits.h"
#include "support/os/fault_guard.h"

namespace ly::runtime {
namespace {

constexpr int kMostThreads = 1024;
constexpr std::int64_t kUsualStackBytes = std::int64_t{256} << 20;

std::uint64_t next_serial() {
  static constinit std::atomic<std::uint64_t> count{0};
  return count++;
}

void run_serial(Launch& launch, const TaskInfo& task, TaskCode own, TaskHistory& history,
                const std::uint64_t* slots) {
  if (!own.prepare(launch, 1)) return;
  const auto code = [&] { own.run(slots, launch.host(), 0, 1); };
  if (!task.cost_is_guess) {
    launch.expect(history.per_unit());
    launch.work(task, code);
    return;
  }
  launch.expect(history.is_measured() ? history.per_unit() : Launch::kLongWork);
  const Clock::time_point start = Clock::now();
  launch.work(task, code);
  if (!own.is_first_tier()) history.record(Clock::now() - start, 1);
}

/// The tasks from `first` on that `may_be_banded`.
Span bandable_from(const KernelInfo& kernel, std::size_t first) {
  std::size_t end = first;
  while (end < kernel.tasks.size() && kernel.tasks[end].may_be_banded) ++end;
  return {static_cast<std::int64_t>(first), static_cast<std::int64_t>(end)};
}

}  // namespace

Executable::Executable(CompiledKernel kernel, bool flush_denormals, std::int64_t cache_bytes)
    : kernel_(std::move(kernel)),
      flush_denormals_(flush_denormals),
      cache_bytes_(cache_bytes),
      may_be_deferred_(cache_bytes > 0 && info().results.empty() && !info().tasks.empty() &&
                       std::ranges::all_of(info().tasks, &TaskInfo::may_be_banded)),
      serial_(next_serial()),
      history_(kernel_.info.tasks.size()),
      contests_(kernel_.info.tasks.size()) {
  LY_ASSERT(kernel_.entries.size() == history_.size());
  for (std::size_t i = 0; i < history_.size(); ++i) history_[i].start_from(kernel_.info.tasks[i]);
}

Executable::~Executable() = default;

double Executable::caches_filled(Span tasks) const {
  double bytes = 0;
  for (auto k = static_cast<std::size_t>(tasks.begin); std::cmp_less(k, tasks.end); ++k) {
    bytes += static_cast<double>(history_[k].iterations()) *
             static_cast<double>(info().tasks[k].bytes_per_iteration);
  }
  return cache_bytes_ > 0 ? bytes / static_cast<double>(cache_bytes_) : 0;
}

Executor::Executor(const ExecutorOptions& options) : options_(options) {
  if (options_.max_threads <= 0) options_.max_threads = usable_cpus();
  options_.max_threads = std::min(options_.max_threads, kMostThreads);
  if (options_.stack_bytes <= 0) options_.stack_bytes = kUsualStackBytes;
  install_fault_handler();
  forget_notices();
}

Executor::~Executor() {
  const Team* team = team_;
  if (team != nullptr && team->generation == fork_generation()) delete team;
}

void Executor::start_profiling() { profiler_ = std::make_unique<Profiler>(); }

// A team that a parent process made is abandoned untouched: its threads are gone, and they may
// have left it in any state.
Team& Executor::team() {
  Team* team = team_;
  if (team != nullptr && team->generation == fork_generation()) return *team;
  const int copies = options_.deterministic ? kMostFixedParts : options_.max_threads;
  auto fresh = std::make_unique<Team>(options_.max_threads, copies, options_.copy_budget);
  return team_.compare_exchange_strong(team, fresh.get()) ? *fresh.release() : *team;
}

bool Executor::try_bands(Executable& executable, std::uint64_t* slots, Span tasks, Launch& launch,
                         std::vector<Nanoseconds>& times) {
  // Bands pay if the data outgrow the cache, and two tasks or more go through them.
  double all = 0;
  double largest = 0;
  for (std::int64_t task = tasks.begin; task < tasks.end; ++task) {
    const double own = executable.caches_filled({task, task + 1});
    all += own;
    largest = std::max(largest, own);
  }
  if (all < 1.25 * std::max(largest, 1.0)) return false;

  Executable* banded = nullptr;
  launch.ask_caller([&](Caller& caller) { banded = caller.banded_variant(); });
  BandedRun run(*this);
  const std::span<const std::uint64_t> all_slots(slots, executable.info().slot_count);
  if (banded == nullptr || !BandedRun::is_compiled(executable, *banded) ||
      !run.add(executable, *banded, all_slots, tasks)) {
    return false;
  }
  launch.expect(Launch::kLongWork);
  while (!run.is_done() && !launch.must_stop()) {
    run.advance(20 * kSlice);
    launch.poll(Clock::now());
  }
  if (profiler_) std::ranges::copy(run.times(), std::back_inserter(times));
  return true;
}

void Executor::launch(Executable& executable, std::uint64_t* slots, Caller& caller) {
  const CompiledKernel& kernel = executable.kernel_;
  const KernelInfo& info = kernel.info;
  Launch launch(info, executable.flush_denormals_, static_cast<std::size_t>(options_.stack_bytes),
                caller);

  const auto run_task = [&](std::size_t number) {
    TaskHistory& history = executable.history_[number];
    if (info.tasks[number].policy == ThreadPolicy::serial) {
      run_serial(launch, info.tasks[number], {kernel, number}, history, slots);
    } else {
      ParallelTask task(*this, launch, kernel, number, history, std::span(slots, info.slot_count));
      task.run(info.tasks[number].has_rival ? &executable.contests_[number] : nullptr);
      launch.use_messages_of(info);
    }
  };

  std::vector<Nanoseconds> times;
  Span bandable;
  for (std::size_t number = 0; number < info.tasks.size() && launch.may_start_task(); ++number) {
    if (std::cmp_greater_equal(number, bandable.end)) {
      bandable = bandable_from(info, number);
      if (bandable.size() > 1 && try_bands(executable, slots, bandable, launch, times)) {
        number = static_cast<std::size_t>(bandable.end) - 1;
        continue;
      }
      if (launch.must_stop()) break;
    }
    const Clock::time_point start = profiler_ ? Clock::now() : Clock::time_point();
    run_task(number);
    if (profiler_) times.emplace_back(Clock::now() - start);
  }
  if (profiler_) {
    launch.relock();  // An interpreter forks only under its lock, so no fork sees half a record.
    profiler_->record(info, executable.serial_, times);
  }
  launch.finish();
}

}  // namespace ly::runtime
