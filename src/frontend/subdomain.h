#pragma once

// Kernels on fields of which this process holds only a part, indexed by coordinates in the whole.
//
// Such a kernel is translated as if one process ran it, and is then confined to this rank by the
// rule that the owner computes. In subdomain/, `Demands` finds which ranks need each instruction,
// and confine.cpp leaves out what this rank does not need and tests the accesses that remain.

#include <compare>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "frontend/place.h"

namespace ly::frontend {

/// The cells that one rank owns. The field's own offset and extents cover them and their ghosts.
struct Subdomain {
  struct Axis {
    std::int64_t extent = 0;  ///< Of the whole.
    std::int64_t begin = 0;
    std::int64_t end = 0;
    std::int64_t ghosts = 0;  ///< On each side.
    bool is_periodic = false;

    std::int64_t owned() const { return end - begin; }
    /// All ranks agree on this.
    bool is_cut() const { return owned() < extent; }
    /// The index of the same cell in the period that covers the owned cells and most ghosts.
    ir::Value held_index(ir::Builder& ir, ir::Value index) const;

    auto operator<=>(const Axis&) const = default;
  };

  std::vector<Axis> axes;
  int rank = 0;
  /// Reaching a cell of another rank is an error. The tests fold away where indices are plain.
  bool is_checked = true;
  bool has_corners = true;  ///< An exchange also fills the ghosts that lie diagonally.

  const Axis& axis(int number) const { return axes[static_cast<std::size_t>(number)]; }
};

/// What the translation of a kernel has met of split fields.
struct Distribution {
  struct Field {
    std::string name;
    Subdomain subdomain;
  };
  /// How a loop comes to visit only cells that this rank owns.
  enum class OwnLoop : std::uint8_t { over_field, over_cells };

  std::map<std::int64_t, Field> fields;    ///< By the number of an array.
  std::map<ir::Value, OwnLoop> own_loops;  ///< By any index of the loop.
  /// The kernel asks which cells are this rank's, so it may do anything with the answer.
  bool asks_ownership = false;

  void add(const Container& container);
};

/// Rewrites a kernel whose translation has ended into this rank's part of it. `markers` are reads
/// of variables, which become their counterparts in the new kernel, or nothing if they are gone.
void confine(Emitter& e, const Distribution& distribution, ir::Values& markers);

}  // namespace ly::frontend
