#include "runtime/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <span>
#include <thread>

#include "support/os/futex.h"
#include "support/os/ticker.h"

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

/// Starts a thread that leaves asynchronous signals, such as Ctrl-C, to the program's own threads.
bool start_thread(pthread_t& thread, void* (*main)(void*), void* argument) {
  sigset_t blocked;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&blocked, fault);
  sigdelset(&blocked, Ticker::kSignal);
  sigset_t before;
  pthread_sigmask(SIG_SETMASK, &blocked, &before);

  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  const bool started = pthread_create(&thread, &attributes, main, argument) == 0;
  pthread_attr_destroy(&attributes);

  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return started;
}

}  // namespace

struct alignas(128) ThreadPool::Worker {
  std::atomic<std::uint32_t> status{kSpinning};
  const FunctionRef<void(int)>* job = nullptr;  ///< Written before an offer, read on taking it.
  int number = 0;
  ThreadPool* pool = nullptr;
  pthread_t thread{};

  bool change(std::uint32_t from, std::uint32_t to) {
    return status.compare_exchange_strong(from, to);
  }
};

ThreadPool::ThreadPool() = default;

ThreadPool::~ThreadPool() {
  for (const auto& worker : workers_) worker->status = kDismissed;
  wake_sleepers();
  for (const auto& worker : workers_) pthread_join(worker->thread, nullptr);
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
    // If the system allows no more threads, those that we have do the work.
    can_grow_ = start_thread(worker.thread, main, &worker);
    if (!can_grow_) workers_.pop_back();
  }
}

void ThreadPool::serve(Worker& worker) {
  pthread_setname_np(pthread_self(), "liangyi");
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
