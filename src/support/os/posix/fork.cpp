#include "support/os/fork.h"

#include <pthread.h>

namespace ly {
namespace {

std::atomic<std::uint32_t> generation{0};

// Each `ForkDelay` reads and a fork writes. Writers go first, or a fork might wait for ever.
#ifdef __linux__
constexpr pthread_rwlock_t kUnlocked = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
#else
constexpr pthread_rwlock_t kUnlocked = PTHREAD_RWLOCK_INITIALIZER;
#endif
constinit pthread_rwlock_t delays = kUnlocked;

void enter_child() {
  generation.fetch_add(1, std::memory_order_relaxed);
  delays = kUnlocked;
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

}  // namespace ly
