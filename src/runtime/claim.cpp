#include "runtime/claim.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>

#include "support/error.h"
#include "support/os/fork.h"
#include "support/os/thread_identity.h"

namespace ly::runtime {
namespace {

constexpr std::chrono::milliseconds kLongestWait{50};

// Guards the list of claims, and what follows. A claim that is alone needs no lock.
std::mutex mutex;
// Never destroyed, since a daemon thread may be waiting on it when the process exits.
std::condition_variable* const ended = new std::condition_variable;
int waiting = 0;

Claim::Waiter waiter = [](FunctionRef<void()> wait) {
  wait();
  return true;
};

}  // namespace

bool conflict(std::span<const Reach> first, std::span<const Reach> second) {
  return std::ranges::any_of(first, [&](const Reach& a) {
    return std::ranges::any_of(second, [&](const Reach& b) {
      return (a.writes || b.writes) && std::max(a.begin, b.begin) < std::min(a.end, b.end);
    });
  });
}

const bool Claim::fork_handlers_ =
    on_fork([] { mutex.lock(); }, [] { mutex.unlock(); }, forget_other_threads);

void Claim::wait_through(Waiter new_waiter) { waiter = new_waiter; }

void Claim::settle_all() {
  const Reach everything{nullptr, std::bit_cast<const std::byte*>(UINTPTR_MAX), /*writes=*/true};
  if (const Settler settle = settler_) settle({&everything, 1});
}

void Claim::run_unlocked(FunctionRef<void()> work) {
  if (!waiter(work)) work();
}

Claim::Claim(std::span<const Reach> reaches, bool is_sparse)
    : reaches_(reaches), thread_(this_thread_identity()), is_sparse_(is_sparse) {
  if (const Settler settle = settler_.load(std::memory_order_relaxed)) [[unlikely]] {
    settle(reaches);
  }
  Claim* none = nullptr;
  is_first_ = latest_.compare_exchange_strong(none, this, std::memory_order_acq_rel);
  if (is_first_) [[likely]] {
    return;
  }
  try {
    join();
    while (!is_granted_ && waiter([this] { wait(); })) {
    }
  } catch (...) {
    leave();
    throw;
  }
}

Claim::~Claim() {
  Claim* alone = this;
  if (!is_first_ || !latest_.compare_exchange_strong(alone, nullptr, std::memory_order_acq_rel)) {
    leave();
  }
}

void Claim::join() {
  const std::lock_guard lock(mutex);
  earlier_ = latest_;
  while (!latest_.compare_exchange_weak(earlier_, this)) {
  }
  for (const Claim* other = earlier_; other != nullptr; other = other->earlier_) {
    if (other->thread_ != thread_) continue;
    is_nested_ = true;
    if (is_sparse_ && other->is_sparse_ && other->is_granted_ && conflicts_with(*other)) {
      throw Error(ErrorKind::runtime,
                  "a sparse field cannot be used while a kernel on it is paused, as it is in a "
                  "signal handler; set a flag there, and use the field once the kernel has ended");
    }
  }
  is_granted_ = blocker() == nullptr;
}

// A nested claim goes ahead of those that wait, since they may be waiting for its thread.
const Claim* Claim::blocker() const {
  bool is_ahead = false;
  for (const Claim* other = latest_; other != nullptr; other = other->earlier_) {
    const bool counts = other->is_granted_ || (is_ahead && !is_nested_);
    if (counts && other->thread_ != thread_ && conflicts_with(*other)) return other;
    is_ahead |= other == this;
  }
  return nullptr;
}

bool Claim::waits_for_itself() const {
  const Claim* awaited = blocker();
  // No chain is longer than the list, unless it is a circle of other threads.
  for (const Claim* step = latest_; step != nullptr && awaited != nullptr; step = step->earlier_) {
    if (awaited->thread_ == thread_) return true;
    const Claim* innermost = latest_;
    while (innermost->thread_ != awaited->thread_) innermost = innermost->earlier_;
    awaited = innermost->is_granted_ ? nullptr : innermost->blocker();
  }
  return false;
}

void Claim::wait() {
  std::unique_lock lock(mutex);
  if (is_nested_ && waits_for_itself()) {
    throw Error(ErrorKind::runtime,
                "this would wait for ever: it was called while a kernel or a copy of this thread "
                "is paused, as in a signal handler, and needs memory that another thread keeps "
                "until that kernel or copy has ended");
  }
  ++waiting;
  is_granted_ = ended->wait_for(lock, kLongestWait, [this] { return blocker() == nullptr; });
  --waiting;
}

void Claim::leave() {
  const std::lock_guard lock(mutex);
  Claim* later = latest_;
  if (later == this) {
    latest_ = earlier_;
  } else {
    while (later != nullptr && later->earlier_ != this) later = later->earlier_;
    if (later != nullptr) later->earlier_ = earlier_;
  }
  if (waiting != 0) ended->notify_all();
}

void Claim::forget_other_threads() {
  Claim* own = nullptr;
  Claim** end = &own;
  for (Claim* claim = latest_; claim != nullptr; claim = claim->earlier_) {
    if (claim->thread_ != this_thread_identity()) continue;
    *end = claim;
    end = &claim->earlier_;
  }
  *end = nullptr;
  latest_ = own;
  waiting = 0;
  std::construct_at(ended);
  mutex.unlock();
}

}  // namespace ly::runtime
