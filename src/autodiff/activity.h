#pragma once

#include "autodiff/autodiff.h"
#include "autodiff/dataflow.h"

namespace ly::autodiff {

/// Which values of a shallow kernel are active: those that depend on an array with a companion and
/// also reach one. Only these have derivatives.
class Activity : public Dataflow {
 public:
  /// Throws if the threads of a block work together.
  Activity(const ir::Kernel& kernel, const Problem& problem);

  const Problem& problem;

  bool operator()(ir::Value v) const { return active_[v]; }
  /// Null unless this is a load, a store or an atomic of an array that has a companion.
  const Companion* companion_of(const ir::Inst& inst) const;
  /// Whether this reaches an array with a companion, or an active variable.
  bool reaches_derivative(const ir::Inst& inst) const;

 private:
  void find_active();

  ir::ValueMap<bool> active_;
};

}  // namespace ly::autodiff
