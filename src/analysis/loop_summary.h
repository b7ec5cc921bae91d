#pragma once

// The accesses of one loop, with each index as an affine form in the loop's counters. The test of
// dependence and the cost model both start from these.

#include <algorithm>
#include <map>
#include <optional>
#include <vector>

#include "analysis/effects.h"
#include "analysis/indices.h"
#include "analysis/positions.h"
#include "ir/kernel.h"

namespace ly::analysis {

/// Facts about a whole kernel that the analyses of its loops share.
struct Facts {
  explicit Facts(const ir::Kernel& kernel)
      : kernel(kernel),
        positions(kernel),
        effects(kernel),
        uses(count_uses(kernel)),
        indices(kernel) {}

  const ir::Kernel& kernel;
  Positions positions;
  EffectTable effects;
  ir::ValueMap<std::uint32_t> uses;
  IndexAnalysis indices;
};

/// The least and the greatest value of an integer, in values that the loop does not change.
struct Range {
  Polynomial low;
  Polynomial high;
};

/// `base + sum of stride * counter`. A counter is any value that changes within the loop and has a
/// known range: one of the loop's indices, an inner loop's, a remainder.
struct IndexForm {
  Polynomial base;
  std::map<ir::Value, Polynomial> strides;

  bool operator==(const IndexForm&) const = default;
};

/// An element access, or a `print`, in a loop's body.
struct Site {
  ir::Value value;
  ir::Values indices;
  std::vector<std::optional<IndexForm>> forms;  ///< Empty where an index has no such form.
  std::vector<Guard> guards;  ///< The equations and inequations around it, within the loop.
  bool writes = false;
  bool in_inner_loop = false;
  ir::Value list;      ///< The innermost loop around it whose length comes from memory.
  double repeats = 1;  ///< An estimate of how often an iteration reaches it.

  bool is_affine() const { return std::ranges::count(forms, std::optional<IndexForm>()) == 0; }
};

/// What a `parallel` or a `for` does, as seen from its own indices.
class LoopSummary {
 public:
  LoopSummary(Facts& facts, ir::Value loop);
  /// One group of lanes along `index`, with the other indices fixed. In its ranges, and so in the
  /// tests that are made from them, the value `loop` stands for the group's first index.
  LoopSummary(Facts& facts, ir::Value loop, ir::Value index, int lanes);

  Facts& facts;
  const ir::Value loop;
  ir::Values indices;
  /// Counters that together differ between any two iterations: the indices, or a sparse loop's
  /// cell.
  ir::Values identity;
  std::vector<Site> accesses;  ///< In program order.
  std::vector<Site> prints;
  Effects through_calls;

  bool is_invariant(ir::Value v) const {
    return !facts.positions.is_inside(v, loop) || std::ranges::count(fixed_, v) != 0;
  }
  bool is_index(ir::Value v) const;
  bool is_in_identity(ir::Value v) const;
  /// Whether a value is defined within a loop inside this one.
  bool is_in_inner_loop(ir::Value v) const;
  const Range& range(ir::Value counter) const { return ranges_.at(counter); }
  std::optional<IndexForm> form_of(ir::Value index);
  bool is_ragged(const ir::Inst& inner_loop);
  /// Whether an access moves steadily through memory as its `list` goes on.
  bool follows_list(const Site& site);

  /// The usual change of a value when `index` grows by one and all other counters stay. Clamping
  /// and wrapping are looked through; nothing is known of a value that is loaded or carried.
  std::optional<double> usual_step(ir::Value v, ir::Value index, int depth = 0);
  /// The usual number of elements that an access moves by when `index` grows by one.
  std::optional<double> stride_of(const Site& site, ir::Value index);

 private:
  void collect(const ir::Block& block, Site context);
  void add_counter(ir::Value counter, ir::Value begin, ir::Value end);
  std::optional<double> step_of(const ir::Inst& inst, ir::Value index, int depth);
  bool find_range(ir::Value v);

  std::map<ir::Value, Range> ranges_;
  ir::Values fixed_;
  ir::Values inner_loops_;
  std::map<ir::Value, std::pair<ir::Value, ir::Value>> cell_parts_;  // The tile and the place.
  std::map<ir::Value, ir::Value> begins_;  // Of the inner loops' counters.
  std::map<std::pair<ir::Value, ir::Value>, std::optional<double>> steps_;
};

}  // namespace ly::analysis
