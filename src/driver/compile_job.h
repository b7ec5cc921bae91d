#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>

namespace ly::driver {

/// Work for the compiler's threads, which last only as long as there is some. A `fork` waits for
/// the jobs that have begun.
class CompileJob {
 public:
  /// It should end soon after its argument holds. It must own all that it uses, and no hook.
  using Work = std::function<void(const std::function<bool()>& is_cancelled)>;

  /// Starts at once, unless the process has `threads` jobs under way; those that wait start in
  /// order.
  static std::shared_ptr<CompileJob> submit(Work work, int threads);
  /// Cancels all jobs, also those to come, and waits for their threads. For the end of the process.
  static void stop_all();

  /// Starts it now, if it is still waiting for its turn.
  void hurry();
  void cancel() { is_cancelled_ = true; }
  /// Returns whether it has ended.
  bool wait_for(std::chrono::nanoseconds limit) const;
  bool has_ended() const { return has_ended_.load(std::memory_order_acquire) != 0; }
  /// Whether it was left behind in the parent of this process.
  bool is_lost() const;
  /// What it threw, if it has ended.
  std::exception_ptr failure() const { return has_ended() ? failure_ : nullptr; }

 private:
  struct Queue;

  void run();

  Work work_;
  std::uint32_t generation_ = 0;
  std::atomic<bool> is_cancelled_ = false;
  std::atomic<std::uint32_t> has_ended_ = 0;
  std::exception_ptr failure_;
};

}  // namespace ly::driver
