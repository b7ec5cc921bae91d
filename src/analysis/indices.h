#pragma once

// What is known of the integers that a kernel computes. Dependence, boundary splitting, folding,
// wide accesses, tiles on GPUs and the halos of distributed fields all ask here.

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "analysis/polynomial.h"
#include "ir/kernel.h"
#include "support/function_ref.h"

namespace ly::analysis {

/// What the address and the strides of an `aligned` array are multiples of.
constexpr int kAlignedBytes = 16;

/// Holds any sum or product of two 64-bit numbers.
using Wide = __int128_t;

/// The values that an integer can take, both ends included.
struct Interval {
  Wide low = 0;
  Wide high = 0;

  bool is_point() const { return low == high; }
  bool covers(Interval other) const { return low <= other.low && other.high <= high; }
  bool operator==(const Interval&) const = default;
};

/// `base + shift`, or the constant `shift` if there is no base.
struct Shifted {
  ir::Value base;
  Wide shift = 0;
};

/// A comparison, and the outcome that it has wherever some code runs.
struct Guard {
  ir::Value comparison;
  bool holds = true;

  auto operator<=>(const Guard&) const = default;
};

/// Visits the comparisons that are decided once it is known whether `condition` holds.
void for_each_guard(const ir::Kernel& kernel, ir::Value condition, bool holds,
                    FunctionRef<void(Guard)> visit);

/// How far polynomials are expanded, for a client that knows more or wants less.
struct Expansion {
  /// Gives a value that the client knows to be equal, or the same one.
  std::function<ir::Value(ir::Value)> resolve{};
  /// Whether a value stays a factor, however it was computed.
  std::function<bool(ir::Value)> is_opaque{};
  std::size_t max_degree = 4;
};

class RangeTable;

/// Each answer is found on first need. `polynomial` and `low_zeros` only look at a value's
/// operands, so they also serve a kernel that is still being built.
class IndexAnalysis {
 public:
  explicit IndexAnalysis(const ir::Kernel& kernel, Expansion expansion = {});
  ~IndexAnalysis();

  /// An i32 or an i64 as a sum of products, which it equals unless the arithmetic overflows. What
  /// is no sum or product, or would grow too large, stays a factor.
  const Polynomial& polynomial(ir::Value v) { return expand(v, 0); }

  /// The range of a u1, an i32 or an i64 where it is defined, from the bounds of the loops and the
  /// guards around it. It allows for overflow. It no longer holds if the definition is hoisted.
  Interval range(ir::Value v);
  /// The same, under the further guards around the instruction `use`.
  Interval range(ir::Value v, ir::Value use);
  /// What a test, a clamp or a remainder comes to, if the ranges of its operands leave no doubt.
  std::optional<Shifted> simplified(ir::Value v);

  /// An integer's alignment: how many of its low bits are certainly zero.
  int low_zeros(ir::Value v) const { return low_zeros(v, 0); }

 private:
  const Polynomial& expand(ir::Value v, int depth);
  std::optional<Polynomial> expand_operation(const ir::Inst& inst, int depth);
  int low_zeros(ir::Value v, int depth) const;
  const RangeTable& ranges();

  const ir::Kernel& kernel_;
  Expansion expansion_;
  std::map<ir::Value, Polynomial> polynomials_;
  std::unique_ptr<RangeTable> ranges_;
};

}  // namespace ly::analysis
