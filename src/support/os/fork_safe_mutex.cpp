#include "support/os/fork.h"
#include "support/os/futex.h"

namespace ly {
namespace {

constexpr std::uint32_t kLocked = 1;
constexpr std::uint32_t kAwaited = 2;

}  // namespace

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
