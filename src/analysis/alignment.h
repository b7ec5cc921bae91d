#pragma once

#include <cstdint>

#include "ir/kernel.h"

namespace ly::analysis {

/// How many elements of a `read` or a `write`, from its `first`, one aligned instruction of a GPU
/// can move: 1, 2 or 4, in at most 16 bytes.
unsigned aligned_run(const ir::Kernel& kernel, const ir::Inst& access, std::int64_t first);

}  // namespace ly::analysis
