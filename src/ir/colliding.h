#pragma once

#include <cstdint>

#include "ir/kernel.h"

namespace ly::ir {

/// On an atomic addition for a GPU: neighbouring threads may well reach one element, and may sum
/// their amounts first. Only an `if` has another use for the bit.
constexpr std::uint8_t Colliding = Unlikely;  // NOLINT(readability-identifier-naming): as a `Flag`.

}  // namespace ly::ir
