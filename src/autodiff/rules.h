#pragma once

// The derivative of each pure operation, for both modes.

#include <cstddef>

#include "ir/builder.h"

namespace ly::autodiff {

/// Whether a derivative passes through operand `k`.
bool has_partial(const ir::Inst& inst, std::size_t k);

/// The values that the next two functions read for operand `k` of `inst`, whose value is `result`.
ir::Values read_by_partial(const ir::Inst& inst, ir::Value result, std::size_t k);

/// For an operation that gives one of its operands, when that is operand `k`. Otherwise nothing.
ir::Value is_chosen(ir::Builder& b, const ir::Inst& inst, ir::Value result, std::size_t k);

/// `seed` times the partial derivative for operand `k`, where that operand is chosen. The caller
/// converts the seed of a `cast`.
ir::Value times_partial(ir::Builder& b, const ir::Inst& inst, ir::Value result, std::size_t k,
                        ir::Value seed);

/// The tangents of the results of `svd` or `sym_eig`, from those of its operands.
ir::Values decomposition_tangents(ir::Builder& b, ir::Op op, const ir::Values& results,
                                  const ir::Values& tangents);
/// The gradients of its operands, from those of its results.
ir::Values decomposition_gradients(ir::Builder& b, ir::Op op, const ir::Values& results,
                                   const ir::Values& gradients);

inline bool is_decomposition(const ir::Inst& inst) {
  return ir::info(inst.op).signature == ir::Signature::decomposition;
}

}  // namespace ly::autodiff
