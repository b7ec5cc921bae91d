#pragma once

#include <cstdint>
#include <vector>

#include "support/scalar.h"

namespace ly::frontend {

/// How a kernel reaches a field, or one member of an array argument.
struct Access {
  /// Component `k` of element `I` is `arrays[array][I..., trailing...]`.
  struct Component {
    int array = 0;
    std::vector<std::int64_t> trailing;
  };

  Scalar element = Scalar::none;            ///< Of the first component.
  std::vector<std::int64_t> element_shape;  ///< (), (n,) or (n, m).
  std::vector<Component> components;        ///< Row-major.
  /// All components are in one array and `trailing` is a component's own index, which may then be
  /// a run-time value.
  bool is_one_array = false;
  /// The first `rank` axes of a component's array give the first indices and the extents.
  int rank = 0;
  Scalar extents = Scalar::i32;   ///< The type that holds every index and extent.
  std::vector<int> memory_order;  ///< The axes, slowest first: the order for a loop over it.
  int presence = -1;  ///< Of a sparse field: the array that says which cells are active.
};

}  // namespace ly::frontend
