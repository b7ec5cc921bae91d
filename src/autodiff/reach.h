#pragma once

// Which elements a launch can reach. The host finds that out before the launch, by interval
// arithmetic on its slots.

#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "analysis/indices.h"
#include "autodiff/dataflow.h"

namespace ly::autodiff {

/// Both ends are included.
struct Bounds {
  std::int64_t low = 0;
  std::int64_t high = 0;

  auto operator<=>(const Bounds&) const = default;
};

/// The bounds of integers, as expressions in a launch's slots. A negative id names a constant.
class Ranges {
 public:
  using Id = int;

  Id constant(Bounds bounds);
  Id anything(Scalar type);
  Id argument(Scalar type, int slot);
  /// The integer `offset` bytes after the address in a slot.
  Id element(Scalar type, int slot, std::int64_t offset);
  /// `select` gives the bounds of either operand, and `for_` those of an index from `a` to `b`.
  Id apply(ir::Op op, Scalar type, Id a, Id b);

  /// Whether it is one number in each launch, which is no constant.
  bool is_point(Id id) const { return id >= 0 && node(id).is_point; }
  /// Whether it follows from the launch alone, with no allowance for what a kernel reads.
  bool is_tight(Id id) const;

  void evaluate(const Bits* slots, std::vector<Bounds>& values) const;
  const Bounds& at(Id id, const std::vector<Bounds>& values) const {
    return id < 0 ? constants_[static_cast<unsigned>(~id)].first
                  : values[static_cast<std::size_t>(id)];
  }

 private:
  struct Node {
    ir::Op op;
    Scalar type;
    Id a = 0;  // Or a slot.
    Id b = 0;
    std::int64_t offset = 0;
    bool is_point = true;
    bool is_tight = true;
  };

  const Node& node(Id id) const { return nodes_[static_cast<std::size_t>(id)]; }
  Id add(const Node& added);
  Id add_constant(Bounds bounds, bool is_tight);

  std::vector<Node> nodes_;
  std::vector<std::pair<Bounds, bool>> constants_;  // Each with whether it is tight.
  std::map<std::tuple<ir::Op, Scalar, Id, Id, std::int64_t>, Id> known_nodes_;
  std::map<std::pair<Bounds, bool>, Id> known_constants_;
};

/// A box in an array, counted from its first element. It takes the whole of any further axes.
struct Reach {
  int array = 0;
  std::vector<Ranges::Id> axes;
};

/// Adds to some `Ranges` for the values of one kernel.
class ReachFinder {
 public:
  /// `on_cpu` lets a range depend on an integer in a field, which the host can then read.
  ReachFinder(const Dataflow& flow, Ranges& ranges, bool on_cpu)
      : flow_(flow), indices_(flow.kernel), ranges_(ranges), on_cpu_(on_cpu) {}

  /// Adds what an access reaches, to one of `reaches` where that costs little.
  void add(ir::Value access, std::vector<Reach>& reaches);
  static void add_whole(std::int64_t array, std::vector<Reach>& reaches);
  /// Of `end - begin`.
  Ranges::Id length(ir::Value begin, ir::Value end);

 private:
  Ranges::Id range_of(ir::Value v, int depth = 0);
  Ranges::Id find_range(ir::Value v, int depth);
  Ranges::Id range_of_load(ir::Value v);

  const Dataflow& flow_;
  analysis::IndexAnalysis indices_;
  Ranges& ranges_;
  bool on_cpu_;
  std::map<ir::Value, Ranges::Id> known_;
};

/// What a prepared kernel does, whichever of its arrays have derivatives.
struct Survey {
  Survey(const ir::Kernel& kernel, bool on_cpu);

  Ranges ranges;
  std::vector<Reach> reads;  ///< Without the updates that only add.
  std::vector<Reach> writes;
  std::vector<int> deactivated;  ///< Arrays of activity.
  bool prints = false;
};

}  // namespace ly::autodiff
