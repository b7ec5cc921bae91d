#pragma once

// Tells `perf` and `gdb` the names of generated functions, if the environment asks for it.

#include <memory>
#include <vector>

#include "codegen/cpu/link.h"

namespace ly::codegen {

/// Whether LIANGYI_PERF or LIANGYI_GDB is set.
bool should_announce();

/// `code` owns the memory of these functions. Gives what must own it from now on.
std::shared_ptr<void> announce(const std::vector<LinkedFunction>& functions,
                               std::shared_ptr<void> code);

}  // namespace ly::codegen
