#include "runtime/thread_pool.h"

#include <algorithm>

#include <span>
#include <thread>

#include "support/os/futex.h"
#include "support/os/thread.h"

namespace ly::runtime {
namespace {

using namespace std::chrono_literals;

/// Where a worker stands with the caller.
enum Status : std::uint32_t {
  kSpinning,
  kAsleep,
  kOffered,
  kWorking,
  kAwaited,  ///< Working, and the caller sleeps until it is done.
  kDismissed,
};

constexpr std::size_t kStackBytes = std::size_t{8} << 20;

/// An idle worker soon offers its core to any thread that is queued for it. A waiting caller does
/// not: on a busy machine it would lose a whole time slice, with the launch all but done.
constexpr Clock::duration kWorkerPatience = 20us;
constexpr Clock::duration kCallerPatience = ThreadPool::kSpinTime;

/// Returns whether `ready` came true before the time for spinning ran out.
template <class Ready>
bool spin_until(const Ready& ready, Clock::duration patience) {
  if (ready()) return true;
  const Clock::time_point start = Clock::now();
  for (;;) {
    for (int turn = 0; turn < 32; ++turn) {
      spin_pause();
      if (ready()) return true;
    }
    const Clock::duration spun = Clock::now() - start;
    if (spun > ThreadPool::kSpinTime) return false;
    if (spun > patience) std::this_thread::yield();
  }
}

}  // namespace

struct alignas(128) ThreadPool::Worker {
  std::atomic<std::uint32_t> status{kSpinning};
  const FunctionRef<void(int)>* job = nullptr;  ///< Written before an offer, read on taking it.
  int number = 0;
  ThreadPool* pool = nullptr;
  ThreadHandle thread{};

  bool change(std::uint32_t from, std::uint32_t to) {
    return status.compare_exchange_strong(from, to);
  }
};

ThreadPool::ThreadPool() = default;

ThreadPool::~ThreadPool() {
  for (const auto& worker : workers_) worker->status = kDismissed;
  wake_sleepers();
  for (const auto& worker : workers_) join_thread(worker->thread);
}

void ThreadPool::run(int threads, FunctionRef<void(int)> job, FunctionRef<void()> waiting) {
  grow(threads - 1);
  const std::span helpers(workers_.data(), std::min<std::size_t>(threads - 1, workers_.size()));

  bool any_asleep = false;
  for (const auto& worker : helpers) {
    worker->job = &job;
    any_asleep |= worker->status.exchange(kOffered) == kAsleep;
  }
  if (any_asleep) wake_sleepers();

  job(0);

  for (const auto& worker : helpers) worker->change(kOffered, kSpinning);
  for (const auto& worker : helpers) {
    if (spin_until([&] { return worker->status != kWorking; }, kCallerPatience)) continue;
    worker->change(kWorking, kAwaited);
    while (worker->status == kAwaited) {
      futex_wait(worker->status, kAwaited, 20ms);
      waiting();
    }
  }
}

bool ThreadPool::is_asleep() const {
  return std::ranges::all_of(workers_, [](const auto& each) { return each->status == kAsleep; });
}

void ThreadPool::grow(int workers) {
  while (can_grow_ && std::ssize(workers_) < workers) {
    Worker& worker = *workers_.emplace_back(std::make_unique<Worker>());
    worker.number = static_cast<int>(workers_.size());
    worker.pool = this;
    const auto main = [](void* argument) -> void* {
      auto* self = static_cast<Worker*>(argument);
      self->pool->serve(*self);
      return nullptr;
    };
    const auto thread = start_worker_thread(main, &worker, kStackBytes);
    // If the system allows no more threads, those that we have do the work.
    can_grow_ = thread.has_value();
    if (thread) {
      worker.thread = *thread;
    } else {
      workers_.pop_back();
    }
  }
}

void ThreadPool::serve(Worker& worker) {
  name_this_thread("liangyi");
  while (await_offer(worker)) {
    (*worker.job)(worker.number);
    if (worker.status.exchange(kSpinning) == kAwaited) futex_wake_all(worker.status);
  }
}

bool ThreadPool::await_offer(Worker& worker) {
  for (;;) {
    if (spin_until([&] { return worker.status != kSpinning; }, kWorkerPatience)) {
      if (worker.change(kOffered, kWorking)) return true;
      if (worker.status == kDismissed) return false;
    } else if (worker.change(kSpinning, kAsleep)) {
      for (std::uint32_t rung = alarm_; worker.status == kAsleep; rung = alarm_) {
        futex_wait(alarm_, rung);
      }
    }
  }
}

void ThreadPool::wake_sleepers() {
  ++alarm_;
  futex_wake_all(alarm_);
}

}  // namespace ly::runtime
