#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "ir/builder.h"
#include "support/grid_abi.h"

namespace ly::passes {

/// The box of a parallel loop, cut into units of a fixed shape and numbered row by row, so that
/// threads with neighbouring numbers reach neighbouring memory.
class IterationSpace {
 public:
  /// `bounds` are those of the loop, and `unit` has the iterations of a unit along each axis.
  IterationSpace(ir::Builder& builder, ir::Values bounds, std::vector<std::int64_t> unit);

  /// How many units there are. An i32 where that is known to be enough.
  ir::Value count() const { return count_; }
  /// The first indices of a unit.
  ir::Values indices(ir::Value number);

  /// Visits the numbers `first`, `first + step`, ... Both are i32.
  void stride(ir::Value first, ir::Value step, const std::function<void(ir::Value)>& visit);

 private:
  bool fits_32_bits() const;
  ir::Values split(ir::Value number, Scalar type);

  ir::Builder& b_;
  ir::Values bounds_;
  std::vector<std::int64_t> unit_;
  ir::Values lengths_;
  ir::Value count_;
};

/// The same count as a formula over the launch's slots, or nothing if it depends on more. It may be
/// too high, since it takes no account of a guard.
std::vector<SizeStep> count_at_launch(const ir::Kernel& kernel, const ir::Values& bounds,
                                      const std::vector<std::int64_t>& unit);

/// Whether a loop is known not to fill a device, even with a thread for each iteration.
bool is_short(const ir::Kernel& kernel, const ir::Values& bounds);

/// Emits a loop with no carried values.
void emit_loop(ir::Builder& b, ir::Value begin, ir::Value end, ir::Value step,
               const std::function<void(ir::Value)>& body);

}  // namespace ly::passes
