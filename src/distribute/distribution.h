#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "frontend/subdomain.h"

namespace ly::distribute {

using frontend::Subdomain;

/// What the translation of a kernel has met of distributed fields.
struct Distribution {
  struct Field {
    std::string name;
    Subdomain subdomain;
    int number = 0;      ///< By which the plan names it. The components of a field share one.
    int particles = -1;  ///< The set of which it holds an attribute, if it is on no grid.
  };
  /// A loop that visits only what this rank has.
  struct OwnLoop {
    enum class Kind : std::uint8_t {
      over_field,      ///< It stands for a loop over all cells.
      over_particles,  ///< Likewise.
      over_cells,      ///< The program has asked for this rank's.
    };

    Kind kind = Kind::over_field;
    Subdomain::Axis axis{};  ///< Along which the index runs.
  };

  std::map<std::int64_t, Field> fields;    ///< By the number of an array.
  std::map<ir::Value, OwnLoop> own_loops;  ///< By each index of the loop.
  std::map<int, int> particle_ids;  ///< For each set, the array that has the id in each slot.
  /// The kernel asks which cells are this rank's, so it may do anything with the answer.
  bool asks_ownership = false;
};

}  // namespace ly::distribute
