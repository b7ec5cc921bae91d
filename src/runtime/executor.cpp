#include "runtime/executor.h"

#include <algorithm>
#include <span>
#include <utility>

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

}  // namespace

Executable::Executable(CompiledKernel kernel, bool flush_denormals)
    : kernel_(std::move(kernel)),
      flush_denormals_(flush_denormals),
      serial_(next_serial()),
      history_(kernel_.info.tasks.size()),
      contests_(kernel_.info.tasks.size()) {
  LY_ASSERT(kernel_.entries.size() == history_.size());
  for (std::size_t i = 0; i < history_.size(); ++i) history_[i].start_from(kernel_.info.tasks[i]);
}

Executable::~Executable() = default;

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
  for (std::size_t number = 0; number < info.tasks.size() && launch.may_start_task(); ++number) {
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
