#pragma once

// What each operation does with, and to make, values that are not finite.

#include <cstddef>
#include <string>

#include "ir/builder.h"

namespace ly::debug {

/// Whether an operation can make a NaN of numbers, or an infinity by overflow.
bool can_fault(const ir::Kernel& kernel, const ir::Inst& inst);
/// Whether its value is sure not to be finite when it uses an operand `k` that is not.
bool passes_on(const ir::Kernel& kernel, const ir::Inst& inst, std::size_t k);

/// The bits of a float's magnitude, as a signed integer. They put NaN above infinity.
ir::Value magnitude_bits(ir::Builder& b, ir::Value x);
/// An i32 that is 0 for a finite number, 1 for an infinity and 2 for a NaN.
ir::Value severity(ir::Builder& b, ir::Value x);
/// Whether an operation has faulted. The infinity at a pole, as of `1 / 0`, is exact and no fault.
ir::Value has_faulted(ir::Builder& b, ir::Op op, ir::ValueSpan operands, ir::Value result);

/// The operation as the program would spell it, with a value for each of its operands.
std::vector<Message::Piece> spell(const ir::Inst& inst, Scalar shown, const std::string& format);

}  // namespace ly::debug
