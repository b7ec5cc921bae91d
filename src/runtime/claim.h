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

/// Whether the two share a byte, which one of them writes.
bool conflict(std::span<const Reach> first, std::span<const Reach> second);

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
  static bool are_held() { return latest_.load(std::memory_order_relaxed) != nullptr; }
  /// Whether a new one would be granted with nothing to wait for.
  static bool are_free() { return !are_held() && !has_settler(); }

  /// Does the work that has been put off on some memory, before each claim. Null if there is none.
  using Settler = void (*)(std::span<const Reach> reaches);
  static void settle_through(Settler settler) { settler_ = settler; }
  /// Has it do all of its work.
  static void settle_all();
  static bool has_settler() { return settler_.load(std::memory_order_relaxed) != nullptr; }

  /// Runs each short stretch of waiting, so that an interpreter can let its other threads go on. It
  /// throws to give up, and returns false if the threads that are waited for will never finish.
  using Waiter = bool (*)(FunctionRef<void()> wait);
  static void wait_through(Waiter waiter);
  /// Runs a short stretch of work in the same way.
  static void run_unlocked(FunctionRef<void()> work);

 private:
  bool conflicts_with(const Claim& other) const { return conflict(reaches_, other.reaches_); }
  const Claim* blocker() const;
  bool waits_for_itself() const;
  void join();
  void wait();
  void leave();
  static void forget_other_threads();

  static const bool fork_handlers_;
  static inline std::atomic<Claim*> latest_ = nullptr;
  static inline std::atomic<Settler> settler_ = nullptr;
  Claim* earlier_ = nullptr;
  std::span<const Reach> reaches_;
  const void* thread_;
  bool is_sparse_;
  bool is_nested_ = false;
  bool is_first_ = false;
  bool is_granted_ = true;
};

}  // namespace ly::runtime
