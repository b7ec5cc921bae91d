#pragma once

// Linear algebra on small vectors and matrices, fully unrolled.

#include <optional>

#include "frontend/arithmetic.h"

namespace ly::frontend {

/// A vector on the left is a row, and one on the right a column. Two vectors give a scalar.
Tensor matmul(Emitter& e, const Tensor& a, const Tensor& b);
Tensor dot(Emitter& e, const Tensor& a, const Tensor& b);
/// A scalar for two entries each, and a vector for three.
Tensor cross(Emitter& e, const Tensor& a, const Tensor& b);
Tensor outer_product(Emitter& e, const Tensor& a, const Tensor& b);

Tensor transpose(Emitter& e, const Tensor& a);
Tensor trace(Emitter& e, const Tensor& a);
/// These two are in closed form up to 4x4, and by elimination beyond.
Tensor determinant(Emitter& e, const Tensor& a);
Tensor inverse(Emitter& e, const Tensor& a);

/// Joins the entries from first to last.
Tensor reduce(Emitter& e, Binary op, const Tensor& a);
/// Keeps the type, except that it counts u1 entries in the default integer type.
Tensor sum(Emitter& e, const Tensor& a);
Tensor any(Emitter& e, const Tensor& a);
Tensor all(Emitter& e, const Tensor& a);

Tensor norm_sqr(Emitter& e, const Tensor& a);
/// The square root of `norm_sqr + eps`, and its reciprocal.
Tensor norm(Emitter& e, const Tensor& a, const std::optional<Tensor>& eps);
Tensor norm_inv(Emitter& e, const Tensor& a, const std::optional<Tensor>& eps);
/// Divides by `norm + eps`.
Tensor normalized(Emitter& e, const Tensor& a, const std::optional<Tensor>& eps);

}  // namespace ly::frontend
