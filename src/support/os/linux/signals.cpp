#include "support/os/posix/signals.h"

namespace ly {

bool may_have_been_sent(const siginfo_t& info) { return info.si_code <= 0; }

void jump_after_fault(void*, sigjmp_buf exit, int value) { siglongjmp(exit, value); }

}  // namespace ly
