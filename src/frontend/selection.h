#pragma once

// Choosing entries of a vector or a matrix: subscripts, slices and swizzles.

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "frontend/emitter.h"

namespace ly::frontend {

struct Slice {
  std::optional<std::int64_t> start, stop, step;
};

/// What a subscript says about one axis: an index that the source spells out, one that is computed,
/// or a slice.
using Subscript = std::variant<std::int64_t, Tensor, Slice>;

/// The position of an entry, as two i32 values.
struct Position {
  ir::Value row, col;
};

/// A run-time position that may lie outside its vector or matrix.
struct IndexCheck {
  Shape from;
  Position position;
};

/// Some entries of a vector or a matrix, and the shape that they make.
struct Selection {
  Shape shape;
  std::vector<Position> positions;
  std::vector<IndexCheck> checks{};  ///< Unless all pass, nothing is read or written.

  static Selection all(Emitter& e, Shape shape);
};

/// What `subscripts` choose from something of shape `from`. With `clamp`, an index out of range
/// chooses the nearest entry.
Selection subscript(Emitter& e, Shape from, std::span<const Subscript> subscripts,
                    bool clamp = false);

/// The entries that a name such as "xy" or "bgr" stands for; none if it is not a swizzle.
std::vector<int> swizzle_indices(std::string_view name);
Selection swizzle(Emitter& e, Shape from, std::string_view name);

/// Reports the checks of a selection that fail, and gives whether all pass.
ir::Value check_bounds(Emitter& e, const Selection& selection, bool writes);

/// The entry at a position that need not be constant.
ir::Value pick(Emitter& e, const Tensor& from, Position position);
Tensor take(Emitter& e, const Tensor& from, const Selection& selection);

}  // namespace ly::frontend
