#include "support/fault_guard.h"

#include <array>
#include <csetjmp>
#include <csignal>
#include <memory>
#include <mutex>
#include <utility>

#include "support/fork.h"

namespace ly {
namespace {

/// Lets the handler run when the fault is that the thread's own stack is full.
class SignalStack {
 public:
  SignalStack() {
    stack_t present{};
    if (sigaltstack(nullptr, &present) != 0 || (present.ss_flags & SS_DISABLE) == 0) return;
    memory_ = std::make_unique_for_overwrite<Memory>();
    const stack_t ours{.ss_sp = memory_->data(), .ss_flags = 0, .ss_size = memory_->size()};
    sigaltstack(&ours, nullptr);
  }

  ~SignalStack() {
    stack_t present{};
    if (!memory_ || sigaltstack(nullptr, &present) != 0 || present.ss_sp != memory_->data()) return;
    const stack_t none{.ss_sp = nullptr, .ss_flags = SS_DISABLE, .ss_size = 0};
    sigaltstack(&none, nullptr);
  }

  SignalStack(const SignalStack&) = delete;
  SignalStack& operator=(const SignalStack&) = delete;

 private:
  using Memory = std::array<char, 65536>;
  std::unique_ptr<Memory> memory_;
};

struct ThreadGuard {
  sigjmp_buf* exit;
  bool has_signal_stack;
};
constinit thread_local ThreadGuard thread_guard{};

struct Takeover {
  int signal;
  bool done;
  struct sigaction previous;
};
constinit std::array<Takeover, 2> takeovers{{{SIGSEGV, false, {}}, {SIGBUS, false, {}}}};
constinit ForkSafeMutex takeover_mutex;

void on_fault(int signal, siginfo_t* info, void* context) {
  if (thread_guard.exit != nullptr) leave_guarded();

  const struct sigaction& previous = takeovers[signal == SIGSEGV ? 0 : 1].previous;
  if (previous.sa_handler == SIG_DFL || previous.sa_handler == SIG_IGN) {
    // A true fault happens again on return, at the same place; a signal that was sent does not.
    sigaction(signal, &previous, nullptr);
    if (info->si_code <= 0) std::raise(signal);
  } else if ((previous.sa_flags & SA_SIGINFO) != 0) {
    previous.sa_sigaction(signal, info, context);
  } else {
    previous.sa_handler(signal);
  }
}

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

bool run_guarded(FunctionRef<void()> code) {
  ThreadGuard* volatile const guard = &thread_guard;
  if (!guard->has_signal_stack) [[unlikely]] {
    static thread_local const SignalStack stack;
    guard->has_signal_stack = true;
  }

  sigjmp_buf exit;
  if (sigsetjmp(exit, 0) != 0) {
    guard->exit = nullptr;
    return false;
  }
  guard->exit = &exit;
  code();
  guard->exit = nullptr;
  return true;
}

Unguarded::Unguarded() : guard_(std::exchange(thread_guard.exit, nullptr)) {}

Unguarded::~Unguarded() { thread_guard.exit = static_cast<sigjmp_buf*>(guard_); }

void leave_guarded() { siglongjmp(*thread_guard.exit, 1); }

}  // namespace ly
