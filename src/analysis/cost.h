#pragma once

// Rough sizes and times of code, from the costs in ops.def, for passes that must decide what pays.

#include <cstdint>
#include <optional>
#include <span>

#include "ir/kernel.h"

namespace ly::analysis {

/// The iterations that a `for` makes unless it is left early, when its bounds are constants.
std::optional<std::int64_t> trip_count(const ir::Kernel& kernel, const ir::Inst& loop);

/// An instruction's regions, without an arm that is `Unlikely`.
std::span<const ir::Block> usual_regions(const ir::Inst& inst);

/// Roughly how many machine instructions the usual paths of a block become, with library operations
/// expanded.
std::int64_t code_size(const ir::Kernel& kernel, const ir::Block& block);

/// How often a construct is assumed to run its regions.
double assumed_trip_count(const ir::Kernel& kernel, const ir::Inst& construct);

struct Cycles {
  double count = 0;
  bool is_guess = false;  ///< Some loop's length is unknown.
};

/// Roughly how long one run of a block takes as scalar code.
Cycles run_time(const ir::Kernel& kernel, const ir::Block& block);

/// Whether a block only computes values, at no more than `budget` cycles, so that it may run even
/// when its condition does not hold.
bool is_cheap_and_pure(const ir::Kernel& kernel, const ir::Block& block, int budget);

}  // namespace ly::analysis
