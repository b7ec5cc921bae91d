#pragma once

#include <optional>

#include "frontend/emitter.h"
#include "frontend/tensor.h"

namespace ly::frontend {

/// The product of two matrices of one type as loops over variables, so that its code grows with the
/// entries and not with the terms. Each sum keeps its order. Nothing, if unrolled code is better.
std::optional<Tensor> product_in_loops(Emitter& e, const Tensor& a, const Tensor& b);

}  // namespace ly::frontend
