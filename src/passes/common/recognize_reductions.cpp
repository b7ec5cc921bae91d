// Each form of reduction is a store whose value, or whose condition, is all that uses a load of the
// same element. With that load replaced by the identity, the store becomes an atomic.

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "analysis/axis_use.h"
#include "analysis/dependence.h"
#include "analysis/recurrence.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/common/overflow_notices.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;
using analysis::Dependence;
using analysis::Site;

constexpr int kLongestChain = 16;

struct Reduction {
  Value load;
  Combine combine = Combine::none;
  std::uint8_t flags = 0;
};

using Reductions = std::map<Value, Reduction>;  // By store.

/// Finds the stores of one parallel loop that have the form of a reduction.
class Matcher {
 public:
  Matcher(const analysis::Facts& facts, const Block& body) : k_(facts.kernel), uses_(facts.uses) {
    visit(body, {}, {});
  }

  Reductions found;

 private:
  void visit(const Block& block, Value branch, Value loop) {
    for (const Value v : block.body) {
      const Inst& inst = k_[v];
      if (inst.op == Op::load) loop_of_[v] = loop;
      for (const Value result : inst.results) owners_[result] = v;
      for (const Block& region : inst.regions) {
        const bool is_first_arm = inst.op == Op::if_ && &region == &If{inst}.then();
        visit(region, is_first_arm ? v : Value{}, is_loop(inst.op) ? v : loop);
      }
      if (inst.op != Op::store || (inst.flags & Indivisible) != 0) continue;
      store_ = &inst;
      loop_ = loop;
      if (const auto reduction = match(branch)) found[v] = *reduction;
    }
  }

  std::optional<Reduction> match(Value branch) const {
    const Array& array = k_.array_of(*store_);
    if (array.role != Role::data || array.alias_group >= 0 || array.shared || !array.bits.empty() ||
        array.element == Scalar::u1) {
      return std::nullopt;
    }
    const Value stored = ElementAccess{*store_}.value();
    const Inst& step = k_[stored];
    const Combine combine = combine_by(step);
    if (const Value load = combine == Combine::none ? Value{} : load_in_chain(stored, combine, 0)) {
      return Reduction{load, combine, step.flags};
    }
    if (step.op == Op::select && uses_[stored] == 1) {
      const Select choice{step};
      if (is_own_load(choice.if_false(), 2)) {
        return as_extremum(choice.condition(), choice.if_true(), choice.if_false(), true);
      }
      if (is_own_load(choice.if_true(), 2)) {
        return as_extremum(choice.condition(), choice.if_false(), choice.if_true(), false);
      }
    }
    return branch && only_stores(k_[branch]) ? in_condition(If{k_[branch]}.condition(), stored)
                                             : std::nullopt;
  }

  static Combine combine_by(const Inst& step) {
    return step.op == Op::sub ? Combine::add : combine_of(step.op);
  }

  bool is_own_load(Value v, std::uint32_t uses) const {
    const auto loop = loop_of_.find(v);
    return loop != loop_of_.end() && loop->second == loop_ && uses_[v] == uses &&
           k_[v].imm == store_->imm && (k_[v].flags & Indivisible) == 0 &&
           std::ranges::equal(k_[v].args, ElementAccess{*store_}.indices());
  }

  /// As in `s = s + a - b`.
  Value load_in_chain(Value v, Combine combine, int depth) const {
    if (is_own_load(v, 1)) return v;
    const Inst& step = k_[v];
    if (depth == kLongestChain || uses_[v] != 1 || combine_by(step) != combine) return {};
    const Value left = load_in_chain(Binary{step}.lhs(), combine, depth + 1);
    return left || step.op == Op::sub ? left
                                      : load_in_chain(Binary{step}.rhs(), combine, depth + 1);
  }

  /// If `value` replaces `load` when a comparison of the two `holds`.
  std::optional<Reduction> as_extremum(Value comparison, Value value, Value load,
                                       bool holds) const {
    const Inst& test = k_[comparison];
    if ((test.op != Op::lt && test.op != Op::le) || uses_[comparison] != 1 ||
        Binary{test}.other(load) != value) {
      return std::nullopt;
    }
    return Reduction{load, (Binary{test}.lhs() == load) == holds ? Combine::max : Combine::min};
  }

  bool only_stores(const Inst& branch) const {
    const auto is_harmless = [&](Value v) {
      return &k_[v] == store_ || has(k_[v].op, Pure) || k_[v].op == Op::load;
    };
    return branch.results.empty() && If{branch}.otherwise().body.empty() &&
           std::ranges::all_of(If{branch}.then().body, is_harmless);
  }

  /// As in `if is_valid and v > top`.
  std::optional<Reduction> in_condition(Value condition, Value stored) const {
    const Inst& test = k_[condition];
    if (uses_[condition] != 1) return std::nullopt;
    if (test.op == Op::bit_and) {
      const auto left = in_condition(Binary{test}.lhs(), stored);
      return left ? left : in_condition(Binary{test}.rhs(), stored);
    }
    if (const auto owner = owners_.find(condition); owner != owners_.end()) {
      const Inst& branch = k_[owner->second];
      if (branch.op != Op::if_ || branch.results.size() != 1 ||
          !k_.is_integer(If{branch}.otherwise().yields[0], 0)) {
        return std::nullopt;
      }
      return in_condition(If{branch}.then().yields[0], stored);
    }
    const Value load = test.args.size() == 2 ? Binary{test}.other(stored) : Value{};
    return is_own_load(load, 1) ? as_extremum(condition, stored, load, true) : std::nullopt;
  }

  const Kernel& k_;
  const ValueMap<std::uint32_t>& uses_;
  std::map<Value, Value> loop_of_;  // The innermost around each load.
  std::map<Value, Value> owners_;   // What gives each result.
  const Inst* store_ = nullptr;
  Value loop_;
};

/// Keeps those whose element iterations may share, and that nothing else looks at meanwhile.
void keep_contended(analysis::LoopSummary& loop, const Reductions& candidates, Reductions& kept) {
  const Kernel& k = loop.facts.kernel;
  const analysis::AxisUse use(loop);
  std::map<Value, Combine> combining;
  for (const auto& [store, reduction] : candidates) {
    combining[store] = combining[reduction.load] = reduction.combine;
  }
  for (const Site& store : loop.accesses) {
    const auto candidate = candidates.find(store.value);
    if (candidate == candidates.end()) continue;
    const Reduction& reduction = candidate->second;
    const auto interferes = [&](const Site& other) {
      const Inst& access = k[other.value];
      const auto position = [&](Value v) { return loop.facts.positions[v].first; };
      const bool comes_between = other.writes && position(reduction.load) < position(other.value) &&
                                 position(other.value) < position(store.value);
      const bool combines_alike =
          access.op == Op::atomic
              ? access.combine == reduction.combine && loop.facts.uses[other.value] == 0
              : combining.contains(other.value) && combining.at(other.value) == reduction.combine;
      return access.imm == k[store.value].imm && (comes_between || !combines_alike) &&
             dependence(loop, store, other).kind != Dependence::Kind::never;
    };
    const Dependence::Kind kind = dependence(loop, store, store).kind;
    const bool is_shared = kind == Dependence::Kind::possible ||
                           (kind == Dependence::Kind::unless_test && use.shared_along(store) != 0);
    if (is_shared && std::ranges::none_of(loop.accesses, interferes)) kept.insert(*candidate);
  }
}

class Recognizer : public Rewriter {
 public:
  Recognizer(const Kernel& kernel, const Reductions& reductions)
      : Rewriter(kernel), reductions_(reductions) {
    for (const auto& entry : reductions) loads_[entry.second.load] = entry.second.combine;
  }

 private:
  /// The identity of a float `min` is NaN, which would fail a comparison.
  Value neutral(Combine combine, Scalar type) {
    if (is_float(type) && is_extremum(combine)) {
      const bool is_least = combine == Combine::min || combine == Combine::minimum;
      combine = is_least ? Combine::minimum : Combine::maximum;
    }
    return b.constant(type, identity_of(combine, type));
  }

  void rewrite(Value v) override {
    if (const auto load = loads_.find(v); load != loads_.end()) {
      bind(v, neutral(load->second, old.type(v).scalar));
    } else if (const auto reduction = reductions_.find(v); reduction != reductions_.end()) {
      Inst update = mapped(v);
      update.op = Op::atomic;
      update.type = old.array_of(update).element;
      update.flags = reduction->second.flags;
      update.combine = reduction->second.combine;
      b.emit(std::move(update));
    } else {
      copy(v);
    }
  }

  const Reductions& reductions_;
  std::map<Value, Combine> loads_;
};

}  // namespace

void recognize_reductions(Kernel& kernel) {
  std::optional<analysis::Facts> facts;
  Reductions reductions;
  const std::optional<Kernel> bare = without_overflow_notices(kernel);
  const Kernel& plain = bare ? *bare : kernel;
  walk(plain, plain.body, [&](Value v, const Inst& loop) {
    if (loop.op != Op::parallel || analysis::is_plainly_independent(plain, loop)) return;
    if (!facts) facts.emplace(plain);
    const Reductions candidates = Matcher(*facts, loop.body()).found;
    if (candidates.empty()) return;
    analysis::LoopSummary summary(*facts, v);
    keep_contended(summary, candidates, reductions);
  });
  if (!reductions.empty()) kernel = Recognizer(kernel, reductions).run();
}

}  // namespace ly::passes
