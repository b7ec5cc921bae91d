#pragma once

#include <cstddef>
#include <cstdint>

#include "support/scalar.h"

namespace ly::runtime {

/// Combines into `shared` each of `count` elements of `copy` that differs from `identity`, and sets
/// it back to `identity`. No other element of `shared` is read or written.
using MergeFunction = void (*)(std::byte* shared, std::byte* copy, std::int64_t count,
                               Bits identity);

MergeFunction merge_function(Combine combine, Scalar element);

}  // namespace ly::runtime
