#include "support/os/fault_guard.h"

#include <array>
#include <atomic>
#include <csetjmp>
#include <csignal>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "support/os/fork.h"
#include "support/os/posix/signals.h"

#ifdef __APPLE__
#include "support/os/darwin/ticker.h"
#else
#include "support/os/linux/ticker.h"
#endif

namespace ly {
namespace {

/// Lets the handler run when the fault is that the thread's own stack is full.
class SignalStack {
 public:
  SignalStack() {
    stack_t present{};
    if (sigaltstack(nullptr, &present) != 0 || (present.ss_flags & SS_DISABLE) == 0) return;
    memory_ = std::make_unique_for_overwrite<Memory>();
    const stack_t ours{.ss_sp = memory_->data(), .ss_size = memory_->size()};
    sigaltstack(&ours, nullptr);
  }

  ~SignalStack() {
    stack_t present{};
    if (!memory_ || sigaltstack(nullptr, &present) != 0 || present.ss_sp != memory_->data()) return;
    const stack_t none{.ss_flags = SS_DISABLE};
    sigaltstack(&none, nullptr);
  }

  SignalStack(const SignalStack&) = delete;
  SignalStack& operator=(const SignalStack&) = delete;

 private:
  using Memory = std::array<char, 65536>;
  std::unique_ptr<Memory> memory_;
};

/// One call of `run_guarded`.
struct Guard {
  sigjmp_buf exit;
  const FunctionRef<bool()>* should_leave;
  StackEnd stack_end;

  [[noreturn]] void leave(Ending ending) { siglongjmp(exit, static_cast<int>(ending)); }

  /// Comes before ordinary C++, which cannot be left half way.
  void require_stack() {
    if (stack_end.contains(__builtin_frame_address(0))) leave(Ending::overflowed);
  }
};

struct ThreadGuard {
  Guard* present;
  Ticker* ticker;  ///< Null until the thread's first guard.

  /// A handler sees all that came before this, and nothing that comes after.
  Guard* change_to(Guard* guard) {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    Guard* const before = std::exchange(present, guard);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    return before;
  }
};
constinit thread_local ThreadGuard thread_guard{};

void on_tick(void* argument) {
  ThreadGuard& thread = *static_cast<ThreadGuard*>(argument);
  Guard* const guard = thread.present;
  if (guard == nullptr || guard->should_leave == nullptr) return;
  guard->require_stack();
  thread.change_to(nullptr);
  const bool leaves = (*guard->should_leave)();
  thread.ticker->keep_ticking();
  if (leaves) guard->leave(Ending::left);
  thread.change_to(guard);
}

struct Takeover {
  int signal;
  bool done;
  struct sigaction previous;
};
constinit std::array<Takeover, 2> takeovers{{{SIGSEGV, false, {}}, {SIGBUS, false, {}}}};
constinit ForkSafeMutex takeover_mutex;

void on_fault(int signal, siginfo_t* info, void* context) {
  if (Guard* const guard = thread_guard.present) {
    const bool overflowed = guard->stack_end.contains(info->si_addr);
    return jump_after_fault(context, guard->exit,
                            static_cast<int>(overflowed ? Ending::overflowed : Ending::faulted));
  }

  const struct sigaction& previous = takeovers[signal == SIGSEGV ? 0 : 1].previous;
  if (previous.sa_handler == SIG_DFL || previous.sa_handler == SIG_IGN) {
    // A true fault happens again on return, at the same place; a signal that was sent does not.
    sigaction(signal, &previous, nullptr);
    if (may_have_been_sent(*info)) std::raise(signal);
  } else if ((previous.sa_flags & SA_SIGINFO) != 0) {
    previous.sa_sigaction(signal, info, context);
  } else {
    previous.sa_handler(signal);
  }
}

/// Running out of stack is an ordinary error, so while a kernel recurses our handler comes first,
/// even before that of a library which was loaded later.
class FirstInLine {
 public:
  FirstInLine() {
    const std::lock_guard lock(takeover_mutex);
    if (users_++ != 0) return;
    struct sigaction ours{};
    ours.sa_sigaction = on_fault_or_step_aside;
    ours.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    sigaction(kGuardPageSignal, &ours, &displaced_);
  }

  ~FirstInLine() {
    const std::lock_guard lock(takeover_mutex);
    if (--users_ != 0) return;
    struct sigaction present{};
    sigaction(kGuardPageSignal, &displaced_, &present);
    if (present.sa_sigaction != on_fault_or_step_aside)
      sigaction(kGuardPageSignal, &present, nullptr);
  }

  FirstInLine(const FirstInLine&) = delete;
  FirstInLine& operator=(const FirstInLine&) = delete;

 private:
  static void on_fault_or_step_aside(int signal, siginfo_t* info, void* context) {
    if (thread_guard.present != nullptr) return on_fault(signal, info, context);
    sigaction(signal, &displaced_, nullptr);
    if (may_have_been_sent(*info)) std::raise(signal);
  }

  static inline int users_ = 0;
  static inline struct sigaction displaced_{};
};

}  // namespace

void install_fault_handler() {
  const std::lock_guard lock(takeover_mutex);
  for (Takeover& takeover : takeovers) {
    // A handler that came after ours may pass faults to ours, so passing ours to it would loop.
    struct sigaction present{};
    sigaction(takeover.signal, nullptr, &present);
    if (takeover.done && present.sa_handler != SIG_DFL) continue;

    struct sigaction ours{};
    ours.sa_sigaction = on_fault;
    // With the signal left unblocked, entering a guard need not save the mask: no system call.
    ours.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    sigaction(takeover.signal, &ours, &takeover.previous);
    takeover.done = true;
  }
}

Ending run_guarded(FunctionRef<void()> code, const FunctionRef<bool()>* should_leave,
                   StackEnd stack_end) {
  ThreadGuard* volatile const thread = &thread_guard;
  if (thread->ticker == nullptr) [[unlikely]] {
    static thread_local const SignalStack stack;
    static thread_local Ticker ticker(on_tick, thread);
    thread->ticker = &ticker;
  }
  if (should_leave != nullptr) thread->ticker->keep_ticking();

  std::optional<FirstInLine> first_in_line;
  if (stack_end.end != nullptr) first_in_line.emplace();

  Guard guard;
  guard.should_leave = should_leave;
  guard.stack_end = stack_end;
  Ending ending = Ending::returned;
  switch (sigsetjmp(guard.exit, 0)) {
    case 0:
      thread->change_to(&guard);
      code();
      break;
    case static_cast<int>(Ending::left): ending = Ending::left; break;
    case static_cast<int>(Ending::overflowed): ending = Ending::overflowed; break;
    default: ending = Ending::faulted;
  }
  thread->change_to(nullptr);
  return ending;
}

Unguarded::Unguarded() : guard_(thread_guard.present) {
  if (guard_ != nullptr) thread_guard.present->require_stack();
  thread_guard.change_to(nullptr);
}

Unguarded::~Unguarded() {
  auto* const guard = static_cast<Guard*>(guard_);
  // The stretch may have outlasted the ticks.
  if (guard != nullptr && guard->should_leave != nullptr) thread_guard.ticker->keep_ticking();
  thread_guard.change_to(guard);
}

void leave_guarded() { thread_guard.present->leave(Ending::left); }

}  // namespace ly
