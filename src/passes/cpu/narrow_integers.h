#pragma once

#include "ir/kernel.h"

namespace ly::passes {

/// Computes in 16 bits what goes from 8- or 16-bit values, through i32 arithmetic, to such a value
/// again, where the result is sure to be the same. A register then holds twice the lanes.
void narrow_integers(ir::Kernel& kernel);

}  // namespace ly::passes
