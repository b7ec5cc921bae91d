#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <vector>

#include "ir/kernel.h"
#include "passes/work/plan.h"

namespace ly::passes {

/// One way into a construct: an arm of an `if`, the body of a loop, or an axis of a `parallel`.
struct Step {
  static constexpr int kAllAxes = -1;

  ir::Value construct;
  std::size_t region = 0;
  int axis = kAllAxes;

  auto operator<=>(const Step&) const = default;
};

/// The steps from the body of a kernel or of a function down to a block.
using Path = std::vector<Step>;

/// Works out how often blocks run, with as little counting as it can. A count that is known now
/// needs no counter. One that is known before some loops is added up outside them.
class Counters {
 public:
  /// The kernel is shallow IR whose invariants have been hoisted.
  explicit Counters(const ir::Kernel& kernel);

  /// How many constructs are around a value's definition.
  std::size_t depth_of(ir::Value v) const { return depth_[v]; }
  /// The loop and axis whose index a value is, if it is one.
  std::optional<Step> as_index(ir::Value v) const;
  /// Whether a step is taken equally often each time, as known at the given depth.
  bool is_known_at(const Step& step, std::size_t depth) const;

  /// `function` is what the path starts in, if not the kernel.
  Count runs_of(const Path& path, std::optional<std::size_t> function);
  /// How long one loop is, added up just before `place`, which runs at most once.
  Count length_of(const Step& loop, ir::Value place);

  /// Says in the plan what the counters depend on, and returns the kernel that counts them.
  ir::Kernel finish(WorkPlan& plan);

 private:
  class Inserter;

  /// The product of `factors` is added to a counter before a construct.
  struct Tally {
    int counter;
    Path factors;
  };

  void note_depths(const ir::Block& block, ir::Value owner, std::size_t depth);
  bool may_leave_early(const ir::Inst& construct) const;

  ir::Values operands_of(const Step& step) const;
  std::optional<double> constant_of(const Step& step) const;
  Count tally(const Path& factors, ir::Value place);
  void trace_inputs(ir::Values pending, std::vector<int>& slots, bool& depends_on_data) const;

  const ir::Kernel& k_;
  ir::ValueMap<std::size_t> depth_;
  ir::ValueMap<ir::Value> owner_;  ///< The construct that defines a parameter or a result.

  int count_ = 0;
  std::map<ir::Value, std::vector<Tally>> before_;
  std::map<ir::Value, int> iterations_;      ///< For loops that count their own iterations.
  std::map<const ir::Block*, int> entries_;  ///< For functions and sparse loops.
  ir::Values inputs_;
  ir::Values sizes_;
  bool counts_in_loops_ = false;
  bool depends_on_data_ = false;
};

}  // namespace ly::passes
