// Windows has no fork.

#include "support/os/fork.h"

namespace ly {

std::uint32_t fork_generation() { return 0; }

bool on_fork(void (*)(), void (*)(), void (*)()) { return true; }

ForkDelay::ForkDelay() = default;

ForkDelay::~ForkDelay() = default;

}  // namespace ly
