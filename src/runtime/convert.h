#pragma once

#include <cstddef>
#include <cstdint>

#include "support/scalar.h"

namespace ly::runtime {

/// Evenly spaced scalars, which need not be aligned.
struct Run {
  std::byte* data = nullptr;
  std::int64_t stride = 0;  ///< In bytes.
  Scalar element = Scalar::none;
};

/// Copies `count` scalars between runs that do not overlap, casting as a kernel does. A float that
/// no 64-bit integer can hold becomes the integer 0.
void convert(const Run& to, const Run& from, std::int64_t count);

}  // namespace ly::runtime
