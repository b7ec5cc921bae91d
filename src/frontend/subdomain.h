#pragma once

#include <compare>
#include <cstdint>
#include <cstdlib>
#include <vector>

#include "ir/builder.h"

namespace ly::frontend {

/// The cells that one rank owns. The field's own offset and extents cover them and their ghosts.
struct Subdomain {
  struct Axis {
    std::int64_t extent = 0;  ///< Of the whole.
    std::int64_t begin = 0;
    std::int64_t end = 0;
    std::int64_t ghosts = 0;  ///< On each side.
    bool is_periodic = false;
    /// Rank `r` has part `r / rank_stride % parts`.
    std::int64_t parts = 1;
    std::int64_t rank_stride = 1;

    std::int64_t owned() const { return end - begin; }
    // All ranks agree on these two.
    bool is_cut() const { return parts > 1; }
    bool is_cut_like(const Axis& other, std::int64_t slack = 0) const {
      return std::abs(extent - other.extent) <= slack && parts == other.parts &&
             is_periodic == other.is_periodic && rank_stride == other.rank_stride;
    }
    /// The index of the same cell in the period that covers the owned cells and most ghosts.
    /// Only a rank at the seam, or an index that `may_be_far`, needs arithmetic for that.
    ir::Value held_index(ir::Builder& ir, ir::Value index, bool may_be_far = false) const;

    auto operator<=>(const Axis&) const = default;
  };

  std::vector<Axis> axes;
  int rank = 0;
  /// Reaching a cell of another rank is an error. The tests fold away where indices are plain.
  bool is_checked = true;
  bool has_corners = true;  ///< An exchange also fills the ghosts that lie diagonally.

  const Axis& axis(int number) const { return axes[static_cast<std::size_t>(number)]; }
};

}  // namespace ly::frontend
