#include "support/os/fork.h"

#include <pthread.h>

#include "support/os/futex.h"

namespace ly {
namespace {

constexpr std::uint32_t kLocked = 1;
constexpr std::uint32_t kAwaited = 2;

std::atomic<std::uint32_t> generation{0};

// Each `ForkDelay` reads and a fork writes. Writers go first, or a fork might wait for ever.
pthread_rwlock_t delays = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

void enter_child() {
  generation.fetch_add(1, std::memory_order_relaxed);
  delays = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}

// Registered at load time: a guarded static could itself be caught half made by a fork.
[[maybe_unused]] const int registration = pthread_atfork(
    [] { pthread_rwlock_wrlock(&delays); }, [] { pthread_rwlock_unlock(&delays); }, enter_child);

}  // namespace

std::uint32_t fork_generation() { return generation.load(std::memory_order_relaxed); }

bool on_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  return pthread_atfork(before, in_parent, in_child) == 0;
}

ForkDelay::ForkDelay() { pthread_rwlock_rdlock(&delays); }

ForkDelay::~ForkDelay() { pthread_rwlock_unlock(&delays); }

void ForkSafeMutex::lock() {
  const std::uint32_t held = fork_generation() << 2 | kLocked;
  std::uint32_t seen = 0;
  if (word_.compare_exchange_strong(seen, held, std::memory_order_acquire)) return;
  while ((word_.exchange(held | kAwaited, std::memory_order_acquire) & ~kAwaited) == held) {
    futex_wait(word_, held | kAwaited);
  }
}

void ForkSafeMutex::unlock() {
  if ((word_.exchange(0, std::memory_order_release) & kAwaited) != 0) futex_wake_all(word_);
}

}  // namespace ly
