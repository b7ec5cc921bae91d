#pragma once

#include "ir/kernel.h"

namespace ly::autodiff {

/// Where a loop adds to its neighbours' elements, as the gradient of a stencil does, puts before it
/// one in which each element collects its own terms. That computes each term's factors once for
/// each neighbour, so it is done only where those are cheap. Needs: variables promoted.
void gather_updates(ir::Kernel& kernel);

}  // namespace ly::autodiff
