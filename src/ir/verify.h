#pragma once

#include <string>

#include "ir/kernel.h"

namespace ly::ir {

/// What is wrong with one instruction's operands, results and regions; empty when nothing is.
std::string type_problem(const Kernel& kernel, const Inst& inst);

/// Checks types, that values are defined before use and in scope, and the rules of the kernel's
/// stage. Throws `InternalError`.
void verify(const Kernel& kernel);

}  // namespace ly::ir
