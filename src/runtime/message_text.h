#pragma once

#include <string>

#include "support/kernel_abi.h"

namespace ly::runtime {

/// Appends what a message says, given one entry of `values` for each typed piece.
void append_message(std::string& text, const Message& message, const Bits* values);

}  // namespace ly::runtime
