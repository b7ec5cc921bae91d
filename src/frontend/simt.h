#pragma once

// What a kernel can say of the threads of a GPU.

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "frontend/access.h"
#include "frontend/emitter.h"

namespace ly::frontend {

/// The operation of ops.def that is called `name`, with its operands converted to the types that it
/// takes. A value that lanes exchange may be of any type, and a vector or a matrix.
std::optional<Tensor> thread_operation(Emitter& e, std::string_view name,
                                       const std::vector<Tensor>& operands,
                                       std::string_view combine, int number);

/// An array that each block has its own of.
Access shared_array(Emitter& e, Scalar element, const std::vector<std::int64_t>& shape,
                    const std::vector<std::int64_t>& element_shape);

void mark_block_local(Emitter& e, const Access& access);

/// `value`, with the hint that it lies from `base + low` up to `base + high`.
Tensor assume_in_range(Emitter& e, Tensor value, const Tensor& base, int low, int high);

}  // namespace ly::frontend
