#pragma once

// The analysis of divergence: which values are uniform, linear or varying across lanes. The
// vectoriser keeps the first two kinds scalar.

#include <cstdint>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "ir/kernel.h"

namespace ly::analysis {

/// How a value differs from one active lane to the next.
struct Shape {
  /// Lane `k` holds lane 0's value plus `k * stride`. The value is uniform when that is 0.
  std::int64_t stride = 0;
  /// The lanes are unrelated. The stride is then only what most groups of lanes are expected to
  /// have, as for a clamped index, or `kNoPattern`.
  bool varying = false;

  static constexpr std::int64_t kNoPattern = INT64_MIN;
  static constexpr Shape unrelated() { return {kNoPattern, true}; }

  bool is_uniform() const { return !varying && stride == 0; }
  bool operator==(const Shape&) const = default;
};

/// The shapes of the values and variables of `lanes` loops, and of their callees. All else is
/// uniform.
class Shapes {
 public:
  explicit Shapes(const ir::Kernel& kernel);

  const Shape& operator[](ir::Value v) const { return shapes_[v]; }
  /// Whether the lanes of a `for` or a `while` may leave it at different times.
  bool diverges(const ir::Inst& loop) const;

 private:
  void infer(const ir::Block& block);
  void infer_branch(const ir::Inst& branch);
  void infer_loop(const ir::Inst& loop);
  void infer_call(const ir::Inst& call);
  void infer_variable(const ir::Inst& access, const ir::Block& block);
  Shape of_operation(const ir::Inst& inst) const;
  Shape of_integer_operation(const ir::Inst& inst) const;
  bool all_uniform(ir::ValueSpan values) const;
  void widen(ir::Value v, Shape shape);

  const ir::Kernel& k_;
  ir::ValueMap<Shape> shapes_;
  ir::ValueMap<bool> seen_;
  ir::Value loop_;
  // For a loop and a variable, the block that last set it.
  std::map<std::pair<ir::Value, ir::Value>, const ir::Block*> filled_in_;
  std::vector<const ir::Block*> open_;
  std::set<std::int64_t> callees_;
  bool changed_ = false;
};

}  // namespace ly::analysis
