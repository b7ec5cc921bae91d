#include "support/os/posix/signals.h"

#include <mach/thread_status.h>
#include <sys/ucontext.h>

#include <cstdint>

namespace ly {

// The kernel gives a signal that was sent the code of a true fault.
bool may_have_been_sent(const siginfo_t&) { return true; }

// Only a handler's return tells the kernel that the signal stack is free again. So this one returns
// into a call of `siglongjmp`, on that stack, since the thread's own may be full.
void jump_after_fault(void* context, sigjmp_buf exit, int value) {
  auto& registers = static_cast<ucontext_t*>(context)->uc_mcontext->__ss;
  const auto stack = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)) / 16 * 16;
#ifdef __aarch64__
  registers.__x[0] = reinterpret_cast<std::uintptr_t>(exit);
  registers.__x[1] = value;
  arm_thread_state64_set_sp(registers, stack);
  arm_thread_state64_set_pc_fptr(registers, &siglongjmp);
#else
  registers.__rdi = reinterpret_cast<std::uintptr_t>(exit);
  registers.__rsi = value;
  registers.__rsp = stack - sizeof(void*);  // As after a call.
  registers.__rip = reinterpret_cast<std::uintptr_t>(&siglongjmp);
#endif
}

}  // namespace ly
