#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "distribute/forms.h"

namespace ly::distribute {

/// Cells that ranks may have written since they last could talk, which makes their ghosts stale.
struct Overwritten {
  /// Both ends are included, and one that is missing is no limit.
  struct Span {
    std::optional<Form> least, most;

    bool operator==(const Span&) const = default;
  };

  ir::Value write;
  std::vector<Span> spans;  ///< For each axis of the array.
};

/// What one process could have written before it made a read of a split field. That leaves out
/// other iterations of the same parallel loop, which have no order.
std::vector<Overwritten> overwritten_before(ir::Value read, const Outline& outline, Forms& forms);

enum class Race : std::uint8_t { with_earlier, with_later };

/// Which iterations of a parallel loop, on another rank, certainly write cells that a read reaches.
std::set<Race> races_of(ir::Value read, const Outline& outline, Forms& forms);

}  // namespace ly::distribute
