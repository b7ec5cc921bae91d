#pragma once

#include "support/kernel_abi.h"

namespace ly::runtime {

/// Whether generated code asks by this message for room in a pool; see `support/pool_format.h`.
bool asks_for_room(const Message& message);

/// Serves such a request, and returns false if the system has no more memory. One at a time.
bool make_room(const Message& message, const Bits* values);

}  // namespace ly::runtime
