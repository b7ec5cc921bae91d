#pragma once

#include <map>
#include <string>

#include "analysis/effects.h"
#include "analysis/positions.h"
#include "ir/kernel.h"

namespace ly::autodiff {

/// How the values of a shallow kernel nest, and lead to one another.
class Dataflow {
 public:
  explicit Dataflow(const ir::Kernel& kernel);

  const ir::Kernel& kernel;
  const analysis::Positions positions;
  const analysis::EffectTable effects;

  /// The construct around an instruction, or the instruction that defines a parameter or a result.
  ir::Value owner(ir::Value v) const { return owners_[v]; }
  /// Outermost first.
  ir::Values loops_around(ir::Value v) const;
  /// The parallel loop around an instruction, if any.
  ir::Value parallel_around(ir::Value v) const;
  /// False only if `second` never runs after `first` has.
  bool may_follow(ir::Value first, ir::Value second) const;

  /// What a carried value or a result of a construct may have been copied from.
  ir::Values merged_from(ir::Value v) const;
  /// The floats through which a derivative reaches a value.
  ir::Values sources_of(ir::Value v) const;
  /// Whether a value is made before a loop, or by a little arithmetic on such values.
  bool is_fixed_in(ir::Value v, ir::Value loop, int depth = 8) const;
  ir::Values writers_of(ir::Value variable) const;
  /// Whether the iterations of some parallel loop change a variable together.
  bool is_shared(ir::Value variable) const;

  /// Throws an error that cites the line of `inst`.
  [[noreturn]] void refuse(const ir::Inst& inst, const std::string& reason) const;

 private:
  void find_owners(const ir::Block& block, ir::Value owner);

  ir::ValueMap<ir::Value> owners_;
  std::multimap<ir::Value, ir::Value> writers_;
  ir::ValueMap<bool> is_shared_;
};

}  // namespace ly::autodiff
