#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "analysis/indices.h"

namespace ly::analysis {

/// The ranges that `IndexAnalysis` gives, found in one walk over the kernel in program order.
class RangeTable {
 public:
  explicit RangeTable(const ir::Kernel& kernel);

  /// With no `use`, where the value is defined.
  Interval range(ir::Value v, ir::Value use) const { return range_in(v, scope_of_[use]); }
  std::optional<Shifted> simplified(ir::Value v) const;

 private:
  /// The code under one guard, which narrows one value. Scope 0 is the code under none.
  struct Scope {
    std::uint32_t outer = 0;
    ir::Value narrowed;
    Interval range;
  };

  Interval range_in(ir::Value v, std::uint32_t scope) const;
  /// At the point that the walk has reached.
  Interval of(ir::Value v) const { return range_in(v, scope_); }
  bool is_tracked(ir::Value v) const;

  std::optional<Interval> of_untracked(const ir::Inst& inst) const;

  void bound_extents();
  void scan(const ir::Block& block);
  void scan_branch(const ir::Inst& inst);
  void bound_indices(const ir::Inst& inst);
  void assume(Guard guard);
  void narrow(ir::Value v, Interval to);
  void visit(ir::Value v, const ir::Inst& inst);
  std::optional<Interval> evaluate(ir::Value v, const ir::Inst& inst);
  std::optional<Interval> evaluate_binary(ir::Value v, const ir::Inst& inst);
  std::optional<Wide> period_of(const ir::Inst& inst) const;
  Interval remainder(ir::Value v, ir::Value operand, Wide period);

  const ir::Kernel& k_;
  ir::ValueMap<std::optional<Interval>> ranges_;  // Only of values that did not wrap.
  std::unordered_map<std::uint32_t, Shifted> simplified_;
  std::vector<Scope> scopes_ = {Scope{}};
  ir::ValueMap<std::uint32_t> scope_of_;
  std::uint32_t scope_ = 0;
};

}  // namespace ly::analysis
