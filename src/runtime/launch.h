#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <exception>
#include <set>
#include <string>

#include "runtime/caller.h"
#include "runtime/clock.h"
#include "support/float_mode.h"
#include "support/function_ref.h"
#include "support/os/fault_guard.h"
#include "support/os/fork.h"
#include "support/os/thread_identity.h"

namespace ly::runtime {

/// The state of one launch that is not about scheduling: the floating-point mode, what the kernel
/// has reported, whether it must stop, and the dealings with the caller.
class Launch : private Host {
 public:
  /// `stack_bytes` is for each thread of a task that recurses.
  Launch(const KernelInfo& kernel, bool flush_denormals, std::size_t stack_bytes, Caller& caller);
  ~Launch();
  Launch(const Launch&) = delete;
  Launch& operator=(const Launch&) = delete;

  // On any thread.

  Host* host() { return this; }
  FloatMode float_mode() const { return float_mode_; }
  LaunchWatcher* watcher() const { return watcher_; }
  /// Runs code on behalf of `task`, to its end. A memory fault stops the launch.
  void guard(const TaskInfo& task, FunctionRef<void()> code);
  /// The same for the task's own work, which may be endless and is left if the launch stops.
  void work(const TaskInfo& task, FunctionRef<void()> code);
  /// Whether to leave the present task unfinished.
  bool must_stop() const { return stopped_.load(std::memory_order_relaxed); }
  bool is_launching_thread() const { return this_thread_identity() == thread_; }
  bool has_faulted() const { return faulted_.load(std::memory_order_relaxed) != nullptr; }

  // On the launching thread.

  bool may_start_task() const { return !must_stop() && failure_ == nullptr; }
  /// Tells the caller that about this much work follows.
  void expect(Nanoseconds work);
  /// Gives the caller its turn if it has not had one for a while. Never throws.
  void poll(Clock::time_point now);
  /// Null if the caller threw, which stops the launch.
  const CompiledKernel* variant_with(Fallbacks fallbacks);
  /// Stops the launch if `action` throws.
  void ask_caller(FunctionRef<void(Caller&)> action) {
    with_caller([&] { action(caller_); });
  }
  /// Messages are numbered by the kernel whose code runs.
  void use_messages_of(const KernelInfo& kernel) { messages_ = &kernel; }
  /// Ends a stretch of long work.
  void relock();
  /// Delivers the remaining output, and throws whatever went wrong.
  void finish();

  /// Work from which on it pays to let the caller's other threads run.
  static constexpr Nanoseconds kLongWork = std::chrono::microseconds(100);

 private:
  void run(const TaskInfo& task, FunctionRef<void()> code, const FunctionRef<bool()>* should_leave);
  void note_early_end(const TaskInfo& task, Ending ending);
  void poll_if_launcher();
  static void on_report(Host* host, std::int32_t number, const Bits* values);
  void deliver(const Message& message, const Bits* values) noexcept;
  void with_caller(FunctionRef<void()> action) noexcept;
  void flush_output();
  void stop(std::exception_ptr reason);

  const KernelInfo& kernel_;
  const KernelInfo* messages_;
  Caller& caller_;
  LaunchWatcher* const watcher_ = caller_.watcher();
  const FloatMode float_mode_;
  const FloatModeScope float_scope_;
  const void* const thread_;  ///< Identifies the launching thread.
  const bool may_interrupt_;
  const std::size_t stack_bytes_;

  bool unlocked_ = false;
  Clock::time_point last_turn_;  ///< Zero until the first `poll`.

  std::atomic<bool> stopped_{false};
  std::atomic<bool> cut_short_{false};
  std::atomic<const TaskInfo*> faulted_{nullptr};

  /// Some notices that have been given, which a loop may repeat at each edge of an array.
  std::array<std::atomic<const Message*>, 8> noticed_{};

  ForkSafeMutex mutex_;  ///< Guards the rest while workers run.
  std::string output_;
  std::set<const Message*> printed_;  ///< The notices among it.
  const Message* failure_ = nullptr;
  std::string failure_text_;
  bool pools_may_grow_ = true;
  std::exception_ptr exception_;
};

}  // namespace ly::runtime
