#pragma once

// Indexing a field of which this process holds only a part, by coordinates in the whole.

#include <cstdint>
#include <vector>

#include "frontend/place.h"

namespace ly::frontend {

/// The cells that one rank owns. The field's own offset and extents cover them and their ghosts.
struct Subdomain {
  struct Axis {
    std::int64_t extent = 0;  ///< Of the whole.
    std::int64_t begin = 0;
    std::int64_t end = 0;
    bool is_periodic = false;

    std::int64_t owned() const { return end - begin; }
  };

  std::vector<Axis> axes;
  int rank = 0;
  /// Reaching a cell of another rank is an error. The tests fold away where indices are plain.
  bool is_checked = true;

  const Axis& axis(int number) const { return axes[static_cast<std::size_t>(number)]; }
};

/// Brings the indices of an element round periodic axes, and guards it against lying elsewhere.
void locate_in_subdomain(Emitter& e, const Container& container, Place& place);

/// Makes it an error for `place` to be a ghost of a cell that has an owner, since the next exchange
/// would undo a write to it. Does nothing unless the place is in a subdomain.
void require_owned(Emitter& e, const Place& place);

}  // namespace ly::frontend
