#include "analysis/reductions.h"

#include <algorithm>
#include <set>
#include <utility>

#include "ir/views.h"

namespace ly::analysis {

using namespace ir;

namespace {

/// Follows one carried value through a loop's body.
class Follower {
 public:
  Follower(const Kernel& kernel, Value param) : k_(kernel), totals_{param} {}

  Combine combine = Combine::none;

  const std::set<Value>& holders() const { return totals_; }
  bool holds_total(Value v) const { return totals_.contains(v); }

  bool follow(const Block& block) {
    return std::ranges::all_of(block.body, [&](Value v) { return follow(v, k_[v]); });
  }

 private:
  std::ptrdiff_t totals_among(ValueSpan values) const {
    return std::ranges::count_if(values, [&](Value v) { return holds_total(v); });
  }

  /// A value that is one of two others must hold the total either way, or neither.
  bool merge(Value merged, Value first, Value second) {
    if (holds_total(first)) totals_.insert(merged);
    return holds_total(first) == holds_total(second);
  }

  bool follow_branch(const Inst& branch) {
    const If arms{branch};
    bool fits = !holds_total(arms.condition()) && follow(arms.then()) && follow(arms.otherwise());
    for (std::size_t i = 0; fits && i < branch.results.size(); ++i) {
      fits = merge(branch.results[i], arms.then().yields[i], arms.otherwise().yields[i]);
    }
    return fits;
  }

  bool follow_loop(const Inst& inst) {
    const Loop loop{inst};
    for (std::size_t i = 0; i < inst.results.size(); ++i) {
      if (holds_total(loop.initial()[i])) totals_.insert(loop.carried()[i]);
    }
    bool fits =
        totals_among(loop.bounds()) == 0 && follow(inst.body()) && !holds_total(loop.continues());
    for (std::size_t i = 0; fits && i < inst.results.size(); ++i) {
      fits = merge(inst.results[i], loop.initial()[i], loop.next()[i]);
    }
    return fits;
  }

  bool follow(Value v, const Inst& inst) {
    if (inst.op == Op::if_) return follow_branch(inst);
    if (is_serial_loop(inst)) return follow_loop(inst);
    if (!inst.regions.empty()) return false;
    const std::ptrdiff_t used = totals_among(inst.args);
    if (used == 0) return true;
    if (inst.op == Op::select) {
      const Select select{inst};
      return !holds_total(select.condition()) && merge(v, select.if_true(), select.if_false());
    }
    const bool subtracts = inst.op == Op::sub && holds_total(Binary{inst}.lhs());
    const Combine own = subtracts ? Combine::add : combine_of(inst.op);
    const Combine before = std::exchange(combine, own);
    totals_.insert(v);
    return used == 1 && own != Combine::none && may_regroup(inst, own) &&
           (before == Combine::none || before == own);
  }

  const Kernel& k_;
  std::set<Value> totals_;
};

}  // namespace

std::optional<std::vector<Combine>> reductions_of(const Kernel& kernel, const Inst& loop) {
  const Block& body = loop.body();
  std::vector<Combine> combines;
  for (std::size_t i = 1; i < body.params.size(); ++i) {
    Follower follower(kernel, body.params[i]);
    if (!follower.follow(body) || follower.combine == Combine::none) return std::nullopt;
    for (std::size_t j = 0; j < body.yields.size(); ++j) {
      if (follower.holds_total(body.yields[j]) != (j == i)) return std::nullopt;
    }
    combines.push_back(follower.combine);
  }
  return combines;
}

std::set<Value> holders_of_total(const Kernel& kernel, const Inst& loop, std::size_t k) {
  Follower follower(kernel, Loop{loop}.carried()[k]);
  follower.follow(loop.body());
  return follower.holders();
}

}  // namespace ly::analysis
