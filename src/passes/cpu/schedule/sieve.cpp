#include "passes/cpu/schedule/sieve.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "analysis/cost.h"
#include "ir/views.h"

namespace ly::passes {
namespace {

using namespace ir;

class Finder {
 public:
  Finder(const analysis::Facts& facts, Value loop)
      : facts_(facts), k_(facts.kernel), loop_(k_[loop]) {
    sieve_ = {.loop = loop,
              .nest = loop,
              .initial = to_values(loop_.initial()),
              .next = to_values(loop_.next()),
              .results = k_[loop].results};
  }

  std::optional<Sieve> run(Value task) {
    if (!k_.is_integer(loop_.continues(), 1) || !k_.is_integer(loop_.step(), 1)) return {};
    for (std::uint32_t depth = 1; take_deeper_test(depth); ++depth) {
    }
    if (!sieve_.test || !may_wait_for_end_of(sieve_.loop)) return {};
    widen_nest(task);
    std::set<Value> inputs;
    for_each_use(k_, work(), [&](Value v) {
      if (k_[v].op != Op::var && is_inside(v, sieve_.nest) && !is_inside(v, sieve_.test)) {
        inputs.insert(v);
      }
    });
    for (const Value state : loop_.carried()) inputs.erase(state);
    sieve_.inputs = {inputs.begin(), inputs.end()};
    sieve_.commutes = work_commutes();
    return std::move(sieve_);
  }

 private:
  bool is_inside(Value v, Value construct) const {
    return facts_.positions.is_inside(v, construct);
  }
  const Block& work() const {
    return sieve_.test ? If{k_[sieve_.test]}.arm(sieve_.holds) : k_[sieve_.loop].body();
  }

  /// Whether an instruction may run before the work of earlier entries, if that writes nothing
  /// that it reads.
  static bool only_looks(const Inst& inst) {
    constexpr Op kAllowed[] = {Op::load, Op::get, Op::fail, Op::if_, Op::for_};
    return has(inst.op, Pure) || std::ranges::count(kAllowed, inst.op) != 0;
  }

  bool is_work(Value v) const {
    bool found = std::ranges::find_first_of(k_[v].results, sieve_.next) != k_[v].results.end();
    walk(k_, Block{.body = {v}}, [&](Value, const Inst& inst) { found |= !only_looks(inst); });
    return found;
  }

  /// The entries of `to` that stand where `values` do in `from`. Nothing if one is missing there.
  static std::optional<Values> counterparts(const Values& values, ValueSpan from, ValueSpan to) {
    Values found;
    for (const Value v : values) {
      const auto place = std::ranges::find(from, v);
      if (place == from.end()) return std::nullopt;
      found.push_back(to[static_cast<std::size_t>(place - from.begin())]);
    }
    return found;
  }

  bool are_used(const Values& values, std::uint32_t times) const {
    return std::ranges::all_of(values, [&](Value v) { return facts_.uses[v] == times; });
  }

  /// Narrows the work to one arm of an `if`, whose other arm, like `depth - 1` around it, hands the
  /// state on.
  bool take_deeper_test(std::uint32_t depth) {
    Values found;
    std::ranges::copy_if(work().body, std::back_inserter(found),
                         [&](Value v) { return is_work(v); });
    if (found.size() != 1 || k_[found[0]].op != Op::if_) return false;
    const Inst& test = k_[found[0]];
    const bool holds = If{test}.otherwise().body.empty();
    const Block& arm = If{test}.arm(holds);
    const Block& other = If{test}.arm(!holds);
    const Values state = to_values(loop_.carried());
    if (!other.body.empty() || test.results.size() != state.size() || !are_used(sieve_.next, 1) ||
        counterparts(sieve_.next, test.results, other.yields) != state) {
      return false;
    }
    std::map<Value, std::uint32_t> uses_in_arm;
    for_each_use(k_, arm, [&](Value v) { ++uses_in_arm[v]; });
    const auto is_only_handed_on = [&](Value v) {
      return facts_.uses[v] == uses_in_arm[v] + depth;
    };
    const bool is_most =
        2 * analysis::run_time(k_, arm).count > analysis::run_time(k_, work()).count;
    if (!std::ranges::all_of(state, is_only_handed_on) || (sieve_.test && !is_most)) return false;
    sieve_.next = counterparts(sieve_.next, test.results, arm.yields).value_or(Values{});
    sieve_.test = found[0];
    sieve_.holds = holds;
    return true;
  }

  bool may_wait_for_end_of(Value nest) const {
    const analysis::Effects effects = facts_.effects.of(work());
    std::set<Value> assigned;
    walk(k_, work(), [&](Value, const Inst& inst) {
      if (is_variable_access(inst) && inst.op != Op::get) {
        assigned.insert(VariableAccess{inst}.variable());
      }
    });
    bool may = true;
    walk(k_, k_[nest].body(), [&](Value v, const Inst& inst) {
      if (is_inside(v, sieve_.test)) return;
      // Another loop could be a sieve with the same nest.
      may &= only_looks(inst) && (inst.op != Op::for_ || is_inside(v, sieve_.loop) ||
                                  v == sieve_.loop || is_inside(sieve_.loop, v));
      if (inst.op == Op::get) may &= !assigned.contains(VariableAccess{inst}.variable());
      if (inst.op != Op::load) return;
      // Any write to a sparse structure may change which cells are active.
      const Array& array = k_.array_of(inst);
      may &= !facts_.effects.overlaps(effects.writes, inst.imm) &&
             (array.level < 0 || effects.writes.empty());
    });
    return may;
  }

  /// Takes in the loops around this one, as long as they do nothing with the state but hand it on.
  void widen_nest(Value task) {
    Values around;
    walk(k_, k_[task].body(), [&](Value v, const Inst&) {
      if (is_inside(sieve_.loop, v)) around.push_back(v);
    });
    Values results = sieve_.results;
    Value inner = sieve_.loop;
    std::uint32_t uses_of_initial = 1;
    for (const Value v : around | std::views::reverse) {
      const Inst& inst = k_[v];
      if ((inst.op != Op::if_ && inst.op != Op::for_) || !are_used(results, 1)) return;
      const bool is_branch = inst.op == Op::if_;
      const bool holds = is_branch && std::ranges::count(If{inst}.then().body, inner) != 0;
      const ValueSpan yielded = is_branch ? If{inst}.arm(holds).yields : Loop{inst}.next();
      const ValueSpan entering = is_branch ? If{inst}.arm(!holds).yields : Loop{inst}.carried();
      if (counterparts(results, yielded, entering) != sieve_.initial) return;
      const Values before =
          std::exchange(results, counterparts(results, yielded, inst.results).value_or(Values{}));
      inner = v;
      if (is_branch) {
        ++uses_of_initial;
        continue;
      }
      if (!are_used(sieve_.initial, std::exchange(uses_of_initial, 1)) || !may_wait_for_end_of(v)) {
        return;
      }
      sieve_.nest = v;
      sieve_.initial = counterparts(before, yielded, Loop{inst}.initial()).value_or(Values{});
      sieve_.results = results;
    }
  }

  /// One entry may come up twice in a nest, so no index tells two of them apart.
  bool work_commutes() const {
    const std::set<std::int64_t> written = facts_.effects.of(work()).writes;
    std::map<std::int64_t, Combine> combined;
    bool commutes = true;
    walk(k_, work(), [&](Value v, const Inst& inst) {
      if (inst.op == Op::atomic) {
        const Array& array = k_.array_of(inst);
        commutes &= facts_.uses[v] == 0 && may_regroup(inst, inst.combine) &&
                    array.role == Role::data && array.alias_group < 0 &&
                    combined.emplace(inst.imm, inst.combine).first->second == inst.combine;
      } else if (inst.op == Op::load) {
        commutes &= !facts_.effects.overlaps(written, inst.imm) &&
                    (k_.array_of(inst).level < 0 || written.empty());
      } else if (inst.op == Op::set) {
        commutes &= is_inside(VariableAccess{inst}.variable(), sieve_.test);
      } else {
        commutes &= only_looks(inst);
      }
    });
    return commutes;
  }

  const analysis::Facts& facts_;
  const Kernel& k_;
  For<const Inst> loop_;
  Sieve sieve_;
};

}  // namespace

std::optional<Sieve> find_sieve(const analysis::Facts& facts, Value task, Value loop) {
  return Finder(facts, loop).run(task);
}

}  // namespace ly::passes
