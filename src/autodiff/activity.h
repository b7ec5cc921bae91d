#pragma once

#include <map>
#include <string>

#include "analysis/effects.h"
#include "analysis/positions.h"
#include "autodiff/autodiff.h"

namespace ly::autodiff {

/// How the values of a shallow kernel lead to one another, and which of them are active: those that
/// depend on an array with a companion and also reach one. Only these have derivatives.
class Activity {
 public:
  /// Throws if a derivative would have to pass through a recursive function.
  Activity(const ir::Kernel& kernel, const Problem& problem);

  const ir::Kernel& kernel;
  const analysis::Positions positions;
  const analysis::EffectTable effects;

  bool operator()(ir::Value v) const { return active_[v]; }
  /// Null unless this is a load, a store or an atomic of an array that has a companion.
  const Companion* companion_of(const ir::Inst& inst) const;
  /// Whether this reaches an array with a companion, or an active variable.
  bool reaches_derivative(const ir::Inst& inst) const;

  /// The construct around an instruction, or the instruction that defines a parameter or a result.
  ir::Value owner(ir::Value v) const { return owners_[v]; }
  /// What a carried value or a result of a construct may have been copied from.
  ir::Values merged_from(ir::Value v) const;
  /// Whether a value is made before a loop, or by a little arithmetic on such values.
  bool is_fixed_in(ir::Value v, ir::Value loop, int depth = 8) const;
  ir::Values writers_of(ir::Value variable) const;

  /// Throws an error that cites the line of `inst`.
  [[noreturn]] void refuse(const ir::Inst& inst, const std::string& reason) const;

 private:
  void find_owners(const ir::Block& block, ir::Value owner);
  ir::Values sources_of(ir::Value v) const;
  void find_active();

  const Problem& problem_;
  ir::ValueMap<ir::Value> owners_;
  ir::ValueMap<bool> active_;
  std::multimap<ir::Value, ir::Value> writers_;
};

}  // namespace ly::autodiff
