#pragma once

#include <atomic>
#include <cstddef>
#include <span>

#include "support/function_ref.h"

namespace ly::runtime {

/// Bytes that a launch or a copy reaches, by their addresses on the host.
struct Reach {
  const std::byte* begin = nullptr;
  const std::byte* end = nullptr;
  bool writes = false;
};

/// A thread's turn at some memory. Claims that share a byte, which one of them writes, are granted
/// one after another in the order of asking. A thread never waits for itself, and a forked child
/// does not wait for its parent's threads.
class Claim {
 public:
  /// Waits for the turn. `reaches` must outlive the claim. Work on sparse structures cannot be
  /// paused for other such work on them, so one thread's second claim of that kind throws.
  explicit Claim(std::span<const Reach> reaches, bool is_sparse = false);
  ~Claim();
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;

  /// The work has stopped, so this thread may go on to repair its structures.
  void end_sparse_work() { is_sparse_ = false; }

  /// Whether any is held or awaited.
  static bool any() { return latest_.load(std::memory_order_relaxed) != nullptr; }

  /// Runs each short stretch of waiting, so that an interpreter can let its other threads go on. It
  /// throws to give up, and returns false if the threads that are waited for will never finish.
  using Waiter = bool (*)(FunctionRef<void()> wait);
  static void wait_through(Waiter waiter);

 private:
  bool conflicts_with(const Claim& other) const;
  const Claim* blocker() const;
  bool waits_for_itself() const;
  void join();
  void wait();
  void leave();
  static void forget_other_threads();

  static const bool fork_handlers_;
  static inline std::atomic<Claim*> latest_ = nullptr;
  Claim* earlier_ = nullptr;
  std::span<const Reach> reaches_;
  const void* thread_;
  bool is_sparse_;
  bool is_nested_ = false;
  bool is_first_ = false;
  bool is_granted_ = true;
};

}  // namespace ly::runtime
