#pragma once

// The language's decompositions of 2x2 and 3x3 matrices. Each converts its operands to the float
// type `type`, and gives results of that type.

#include <vector>

#include "frontend/emitter.h"

namespace ly::frontend {

/// U, the singular values as a diagonal matrix, and V.
std::vector<Tensor> svd(Emitter& e, const Tensor& a, Scalar type);
/// The orthogonal factor and the symmetric one.
std::vector<Tensor> polar_decompose(Emitter& e, const Tensor& a, Scalar type);
/// These two give the values and the vectors.
std::vector<Tensor> eig(Emitter& e, const Tensor& a, Scalar type);
std::vector<Tensor> sym_eig(Emitter& e, const Tensor& a, Scalar type);

}  // namespace ly::frontend
