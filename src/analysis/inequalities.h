#pragma once

// Proves that a polynomial is not negative where an instruction runs. It replaces one value after
// another by a bound on it, from a loop's range, a guard or its own definition, until a constant is
// left. Unlike `IndexAnalysis::polynomial`, it allows for overflow.

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "analysis/indices.h"

namespace ly::analysis {

/// Holds when all the polynomials of some member are positive.
using Test = std::set<std::set<Polynomial>>;

/// A constant as a number, and any other value as a factor.
Polynomial term_of(const ir::Kernel& kernel, ir::Value v);

class Prover {
 public:
  Prover(const ir::Kernel& kernel, IndexAnalysis& indices);

  /// Whether `goal` is zero or more whenever the instruction `at` runs.
  bool proves(const Polynomial& goal, ir::Value at);
  /// A test that implies the same, of values that `is_known` alone. Empty if none is found. No
  /// polynomial of a member that holds overflows an i64.
  Test test_for(const Polynomial& goal, ir::Value at, std::function<bool(ir::Value)> is_known);

 private:
  /// `lesser + gap <= greater`, or with no gap, that the two differ.
  struct Fact {
    ir::Value lesser, greater;
    std::optional<int> gap;
    bool is_in_use = false;
  };
  /// What a value is no less, or no greater, than: in a choice, only if `condition` is `holds`.
  struct Case {
    Polynomial limit;
    ir::Value condition{};
    bool holds = true;
  };
  /// `scale` times a value is within the limit of some case, if the proviso is zero or more.
  struct Bound {
    std::vector<Case> cases;
    Polynomial proviso{};
    std::int64_t scale = 1;
    std::optional<std::size_t> fact{};
    bool is_loose = false;  ///< It can serve a proof, but a test made from it would likely fail.
  };
  /// The construct that holds an instruction or defines a parameter or a result, and the region.
  struct Home {
    ir::Value construct;
    std::size_t region = 0;
  };

  void survey(const ir::Block& block, Home home);
  void assume(ir::Value condition, bool holds);
  void assume_surroundings(ir::Value at);

  Test search(const Polynomial& goal);
  Test search_with(const Bound& bound, const Polynomial& times, const Polynomial& rest);
  ir::Value next_to_replace(const Polynomial& goal) const;
  Test as_test(const Polynomial& goal);

  std::vector<Bound> bounds_on(ir::Value v, bool upper);
  void add_guard_bounds(ir::Value v, bool upper, std::vector<Bound>& bounds);
  std::vector<Bound> defined_bounds(ir::Value v, bool upper);
  std::vector<Bound> quotient_bounds(const ir::Inst& inst, bool upper) const;
  Bound unless_wrapped(ir::Value v, const Polynomial& exact, bool upper);
  bool may_have_wrapped(ir::Value v);

  const ir::Kernel& k_;
  IndexAnalysis& indices_;
  ir::ValueMap<Home> homes_;

  // Of the proof under way.
  std::vector<Fact> facts_;
  std::function<bool(ir::Value)> is_known_;
  int steps_left_ = 0;
};

}  // namespace ly::analysis
