#include "analysis/races.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/dependence.h"
#include "analysis/waiting.h"
#include "ir/views.h"

namespace ly::analysis {

using namespace ir;

namespace {

using Sites = std::vector<const Site*>;

bool is_affine(const Site* site) {
  return std::ranges::all_of(site->forms, [](const auto& form) { return form.has_value(); });
}

class Judge {
 public:
  Judge(LoopSummary& loop, const Sites& sites) : loop_(loop), k_(loop.facts.kernel), sites_(sites) {
    const std::set<std::int64_t> array = {k_[sites[0]->value].imm};
    walk(k_, k_[loop.loop].body(), [&](Value, const Inst& inst) {
      if (inst.op == Op::for_) begins_[For{inst}.index()] = For{inst}.begin();
      is_waited_on_ |= inst.op == Op::while_ && may_wait(k_, loop.facts.effects, inst, array);
    });
  }

  std::optional<Values> run() {
    if (is_waited_on_) return std::nullopt;
    if (std::ranges::all_of(sites_, [&](const Site* s) { return !reads(s); })) return Values{};
    if (is_flag() || reads_only_its_own()) return Values{};
    for (std::size_t axis = 0; axis < sites_[0]->indices.size(); ++axis) {
      if (auto key = start_of_own_run(axis)) return key;
    }
    return std::nullopt;
  }

 private:
  bool reads(const Site* site) const { return !site->writes || loop_.facts.uses[site->value] != 0; }

  /// As in `if not failed[None]: ... failed[None] = 1`.
  bool is_flag() const {
    return std::ranges::all_of(sites_, [&](const Site* site) {
      const Inst& access = k_[site->value];
      const auto is_fixed = [&](Value v) { return loop_.is_invariant(v); };
      return access.op != Op::atomic_swap && std::ranges::all_of(access.args, is_fixed) &&
             (access.op != Op::atomic || !reads(site));
    });
  }

  /// As in `a[i] = f(a[i])` beside `a[j] += g`, where `j` is not known to be a neighbour of `i`.
  bool reads_only_its_own() {
    Sites own;
    for (const Site* site : sites_) {
      if (k_[site->value].op != Op::atomic || reads(site)) own.push_back(site);
    }
    const auto is_alike = [&](const Site* site) { return site->indices == own[0]->indices; };
    const auto is_shifted = [&](const Site* site) { return !is_alike(site) && is_affine(site); };
    Site anywhere = *own[0];
    anywhere.guards.clear();
    return std::ranges::any_of(own, &Site::writes) && std::ranges::all_of(own, is_alike) &&
           std::ranges::none_of(sites_, is_shifted) &&
           dependence(loop_, anywhere, anywhere).kind == Dependence::Kind::same_iteration;
  }

  /// The terms of an index that change from one iteration to the next, and not within one.
  Polynomial start_of(Value index, bool& moves) {
    Polynomial start;
    for (const auto& [factors, times] : loop_.facts.indices.polynomial(index).terms()) {
      const auto is_inner = [&](Value v) { return loop_.is_in_inner_loop(v); };
      if (std::ranges::any_of(factors, is_inner)) {
        moves = true;
        if (factors.size() == 1 && begins_.contains(factors[0])) {
          start = start + Polynomial(times) * start_of(begins_.at(factors[0]), moves);
        }
      } else if (!std::ranges::all_of(factors, [&](Value v) { return loop_.is_invariant(v); })) {
        start.add_term(factors, times);
      }
    }
    return start;
  }

  /// As in `t[i * w + cursor]` or `out[offset[i] + s]`. Affine runs are known to overlap.
  std::optional<Values> start_of_own_run(std::size_t axis) {
    bool moves = false;
    const Polynomial start = start_of(sites_[0]->indices[axis], moves);
    const auto starts_there = [&](const Site* s) {
      return start_of(s->indices[axis], moves) == start;
    };
    const auto has_form = [&](const Site* s) { return s->forms[axis].has_value(); };
    if (start.is_zero() || !std::ranges::all_of(sites_, starts_there) || !moves ||
        std::ranges::all_of(sites_, has_form)) {
      return std::nullopt;
    }
    std::set<Value> key;
    for (const auto& term : start.terms()) {
      for (const Value v : term.first) {
        if (!loop_.is_invariant(v)) key.insert(v);
      }
    }
    const bool is_distinct =
        std::ranges::equal(key, std::set(loop_.identity.begin(), loop_.identity.end()));
    return is_distinct ? Values{} : Values(key.begin(), key.end());
  }

  LoopSummary& loop_;
  const Kernel& k_;
  const Sites& sites_;
  std::map<Value, Value> begins_;  // Of the inner loops' indices.
  bool is_waited_on_ = false;
};

}  // namespace

std::optional<Values> key_for_interleaving(LoopSummary& loop, const Sites& sites) {
  return Judge(loop, sites).run();
}

}  // namespace ly::analysis
