#pragma once

#include <csetjmp>
#include <csignal>

namespace ly {

/// The `Ticker`'s. It is ignored by default and by debuggers.
constexpr int kTickSignal = SIGURG;

/// What touching a page with no access raises.
#ifdef __APPLE__
constexpr int kGuardPageSignal = SIGBUS;
#else
constexpr int kGuardPageSignal = SIGSEGV;
#endif

/// False for a true fault, which happens again when its handler returns.
bool may_have_been_sent(const siginfo_t& info);

/// As `siglongjmp`, from a handler on the signal stack, which must return at once if this does.
void jump_after_fault(void* context, sigjmp_buf exit, int value);

}  // namespace ly
