#pragma once

#include "autodiff/autodiff.h"

namespace ly::autodiff {

/// Turns recursion into loops if a derivative passes through it, and returns whether one does.
/// Otherwise the calls stay, and so may nest as deep as in the kernel itself.
bool unwind_active_recursion(ir::Kernel& kernel, const Problem& problem);

}  // namespace ly::autodiff
