#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "analysis/dependence.h"
#include "autodiff/dataflow.h"

namespace ly::autodiff {

/// The outermost sparse node above an array, or -1.
int top_level(const ir::Kernel& kernel, const ir::Array& array);

/// Which accesses of a kernel can reach the same element.
class Hazards {
 public:
  explicit Hazards(const Dataflow& flow);

  /// Between two accesses in a counted loop.
  analysis::Dependence dependence(ir::Value loop, ir::Value first, ir::Value second);
  /// The stores, atomics and calls that may change an element of an array.
  ir::Values writers_of(std::int64_t array) const;
  /// Whether the element that an access has reached may hold something else when the kernel ends.
  bool may_change(ir::Value access);
  /// Whether cells of the structure above an array may be activated after or during `v`.
  bool may_activate_after(ir::Value v, const ir::Array& array) const;

 private:
  bool may_overwrite(ir::Value write, ir::Value read);
  bool is_carried_by(ir::Value loop, ir::Value write, ir::Value read);
  bool may_activate(ir::Value write) const;

  const Dataflow& flow_;
  const ir::Kernel& k_;
  analysis::Facts facts_;
  ir::Values writes_;
  std::map<ir::Value, std::unique_ptr<analysis::LoopSummary>> summaries_;
  std::map<ir::Value, bool> changes_;
};

inline bool stays_in_iteration(const analysis::Dependence& dependence) {
  using Kind = analysis::Dependence::Kind;
  return dependence.kind == Kind::never || dependence.kind == Kind::same_iteration;
}

}  // namespace ly::autodiff
