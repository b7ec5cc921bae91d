#pragma once

#include <cstdint>
#include <map>
#include <set>

#include "analysis/loop_summary.h"

namespace ly::analysis {

/// The axes of a parallel loop with which each of its values may change. Iterations that differ
/// only along others compute the same value, so an index that lacks an axis names a shared element.
class AxisUse {
 public:
  explicit AxisUse(LoopSummary& loop);

  /// A bit for each axis.
  unsigned of(ir::Value v) const;
  /// The axes along which several iterations may run an access and reach one element.
  unsigned shared_along(const Site& site) const;
  /// The axes whose index an equation around the access fixes.
  unsigned fixed_by_guards(const Site& site) const;
  unsigned all() const { return (1U << loop_.indices.size()) - 1; }

 private:
  void visit(const ir::Block& block);

  LoopSummary& loop_;
  const ir::Kernel& k_;
  std::set<std::int64_t> written_;
  std::map<ir::Value, unsigned> axes_;
};

}  // namespace ly::analysis
