#pragma once

// The derivative of each pure operation, for both modes.

#include <cstddef>
#include <functional>

#include "ir/builder.h"

namespace ly::autodiff {

/// Whether a derivative passes through operand `k`.
bool has_partial(const ir::Inst& inst, std::size_t k);

/// The values that the next two functions read for operand `k` of `inst`, whose value is `result`.
ir::Values read_by_partial(const ir::Inst& inst, ir::Value result, std::size_t k);

/// For an operation that gives one of its operands, when that is operand `k`. Otherwise nothing.
ir::Value is_chosen(ir::Builder& b, const ir::Inst& inst, ir::Value result, std::size_t k);

/// `seed` times the partial derivative for operand `k`, where that operand is chosen. The caller
/// converts the seed of a `cast`. Code that `is_differentiated` again keeps the slope of a zero
/// seed.
ir::Value times_partial(ir::Builder& b, const ir::Inst& inst, ir::Value result, std::size_t k,
                        ir::Value seed, bool is_differentiated);

/// A product, or zero if it is NaN though its `factor` is zero.
ir::Value sparing_zero(ir::Builder& b, ir::Value factor, ir::Value product);

/// The tangents of the results of `svd` or `sym_eig`, from those of its operands.
ir::Values decomposition_tangents(ir::Builder& b, ir::Op op, const ir::Values& results,
                                  const ir::Values& tangents);
/// The gradients of its operands, from those of its results. `slopes_of`, unless it is empty, says
/// how fast some numbers change as each value grows at its `parting_speed`.
ir::Values decomposition_gradients(ir::Builder& b, ir::Op op, const ir::Values& results,
                                   const ir::Values& gradients,
                                   const std::function<ir::Values(const ir::Values&)>& slopes_of);
/// No two are equal or opposite.
inline double parting_speed(int value_number) { return 3 - value_number; }
/// Which singular value or eigenvalue result `k` is, or -1 for an entry of a vector.
int value_number(const ir::Inst& decomposition, std::size_t k);
/// What to add to the matrix so that its values are apart: zeros, if they are.
ir::Values splitting_change(ir::Builder& b, ir::Op op, const ir::Values& results);
/// Whether two values are too close for second derivatives of the vectors.
ir::Value has_close_values(ir::Builder& b, ir::Op op, const ir::Values& results);

inline bool is_decomposition(const ir::Inst& inst) {
  return ir::info(inst.op).signature == ir::Signature::decomposition;
}

}  // namespace ly::autodiff
