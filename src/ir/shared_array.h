#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "ir/kernel.h"

namespace ly::ir {

/// Adds a row-major array that each block of a GPU has its own of, and returns its number.
inline int add_shared_array(Kernel& kernel, std::string name, Scalar element,
                            const std::vector<std::int64_t>& shape) {
  Array array{.name = std::move(name), .element = element};
  array.aligned = array.shared = true;
  array.axes.resize(shape.size());
  std::int64_t stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
    array.axes[axis] = {0, {shape[axis]}, {Digit{shape[axis], {stride}}}};
  }
  return kernel.add_array(std::move(array));
}

}  // namespace ly::ir
