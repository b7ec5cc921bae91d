#pragma once

#include <string_view>

#include "support/kernel_abi.h"

namespace ly::runtime {

/// Writes a warning about a kernel to the standard error, unless its line has had one. Any thread
/// may call it, and whenever a GPU's reports are read, so it depends on no caller.
void give_notice(const Message& message, const Bits* values, std::string_view kernel);

/// For a new program, whose lines have had none.
void forget_notices();

}  // namespace ly::runtime
