#pragma once

// Kernels on fields of which this process holds only a part, indexed by coordinates in the whole.
//
// Such a kernel is translated as if one process ran it, and is then confined to this rank by the
// rule that the owner computes. `Demands` finds which ranks need each instruction,
// and confine.cpp leaves out what this rank does not need and tests the accesses that remain.

#include <cstdint>
#include <map>
#include <string>

#include "frontend/place.h"
#include "frontend/subdomain.h"

namespace ly::distribute {

using frontend::Subdomain;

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

  void add(const frontend::Container& container);
};

/// Rewrites a kernel whose translation has ended into this rank's part of it. `markers` are reads
/// of variables, which become their counterparts in the new kernel, or nothing if they are gone.
void confine(frontend::Emitter& e, const Distribution& distribution, ir::Values& markers);

}  // namespace ly::distribute
