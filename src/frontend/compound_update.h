#pragma once

#include <vector>

#include "frontend/place.h"

namespace ly::frontend {

/// One member of a struct in `s = s op value`: what it held, and what the operator made of that.
struct MemberUpdate {
  Place place;
  Tensor before;
  Tensor after;
};

/// Stores the members so that no update by another iteration is lost. If the operator only adds to
/// or multiplies each by something of its own, those are atomics. `start` is how many instructions
/// the kernel had when the first member was read.
void update_members(Emitter& e, const std::vector<MemberUpdate>& members, std::size_t start);

}  // namespace ly::frontend
