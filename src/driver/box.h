#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "layout/tree.h"

namespace ly::driver {

/// A block of an array's elements, counted from its first. It is never empty.
struct Box {
  struct Side {
    std::int64_t begin;
    std::int64_t end;

    bool operator==(const Side&) const = default;
  };

  std::size_t rank = 0;
  std::array<Side, layout::kMaxAxes> sides;  ///< Only the first `rank` are set.

  static Box all_of(const layout::Shape& shape) {
    Box box{shape.size(), {}};
    for (std::size_t k = 0; k < box.rank; ++k) box.sides[k] = {0, shape[k]};
    return box;
  }

  layout::Shape shape() const {
    layout::Shape extents;
    for (std::size_t k = 0; k < rank; ++k) extents.push_back(sides[k].end - sides[k].begin);
    return extents;
  }

  std::int64_t count() const {
    std::int64_t product = 1;
    for (std::size_t k = 0; k < rank; ++k) product *= sides[k].end - sides[k].begin;
    return product;
  }

  bool contains(const Box& other) const {
    for (std::size_t k = 0; k < rank; ++k) {
      if (other.sides[k].begin < sides[k].begin || other.sides[k].end > sides[k].end) return false;
    }
    return true;
  }

  bool meets(const Box& other) const {
    for (std::size_t k = 0; k < rank; ++k) {
      if (other.sides[k].end <= sides[k].begin || other.sides[k].begin >= sides[k].end)
        return false;
    }
    return true;
  }

  void grow_to_hold(const Box& other) {
    for (std::size_t k = 0; k < rank; ++k) {
      sides[k] = {std::min(sides[k].begin, other.sides[k].begin),
                  std::max(sides[k].end, other.sides[k].end)};
    }
  }

  /// The two must meet.
  void shrink_into(const Box& other) {
    for (std::size_t k = 0; k < rank; ++k) {
      sides[k] = {std::max(sides[k].begin, other.sides[k].begin),
                  std::min(sides[k].end, other.sides[k].end)};
    }
  }
};

}  // namespace ly::driver
