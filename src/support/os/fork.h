#pragma once

#include <atomic>
#include <cstdint>

namespace ly {

/// A number that differs between a process and its forked children. Threads do not survive a fork,
/// so state that was tagged with another generation has lost them.
std::uint32_t fork_generation();

/// Has every later `fork` call `before`, and then one of the others on each side. Any may be null.
/// Returns whether it will.
bool on_fork(void (*before)(), void (*in_parent)(), void (*in_child)());

/// A mutex that a forked child finds unlocked, even if a thread of its parent held it. What it
/// guards is as that thread left it, so change the guarded data in small steps.
class ForkSafeMutex {
 public:
  void lock();
  void unlock();

 private:
  /// 0 when unlocked; otherwise the holder's generation, above two flag bits.
  std::atomic<std::uint32_t> word_{0};
};

/// Makes `fork` wait, while code runs whose locks are not ours to repair in the child. Any number
/// of threads may have one at once, but not two each, and none may then wait for the forking
/// thread.
class ForkDelay {
 public:
  ForkDelay();
  ~ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
};

}  // namespace ly
