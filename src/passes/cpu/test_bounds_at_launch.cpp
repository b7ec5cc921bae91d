#include <algorithm>
#include <map>
#include <set>

#include "analysis/extents.h"
#include "analysis/inequalities.h"
#include "analysis/positions.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/emit/polynomial_value.h"
#include "passes/emit/remarks.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;
using analysis::Polynomial;
using analysis::Test;

using Requirements = std::map<Value, std::set<Test>>;  // By loop.

/// Of tests that differ only in a constant, as a stencil's do, keeps the strictest.
std::set<Test> without_implied(const std::set<Test>& tests) {
  std::set<Test> kept;
  std::map<Polynomial, std::int64_t> least;
  for (const Test& test : tests) {
    if (test.size() > 1) {
      kept.insert(test);
      continue;
    }
    for (const Polynomial& positive : *test.begin()) {
      const std::int64_t constant = positive.terms().contains({}) ? positive.terms().at({}) : 0;
      std::int64_t& known =
          least.try_emplace(positive - Polynomial(constant), constant).first->second;
      known = std::min(known, constant);
    }
  }
  for (const auto& [rest, constant] : least) kept.insert({{rest + Polynomial(constant)}});
  return kept;
}

class Finder {
 public:
  explicit Finder(Kernel& kernel)
      : k_(kernel),
        extents_(kernel),
        positions_(kernel),
        indices_(kernel),
        prover_(kernel, indices_) {}

  /// Marks the accesses of a task as in bounds, as far as the tests that it returns hold.
  std::set<Test> search(const Inst& task) {
    loop_ = Offloaded{task}.loop();
    number_ = static_cast<std::size_t>(task.imm);
    tests_.clear();
    moving_ = {k_[loop_].body().params.begin(), k_[loop_].body().params.end()};
    visit(k_[loop_].body(), /*is_conditional=*/false, /*repeats=*/false);
    return without_implied(tests_);
  }

 private:
  void visit(const Block& block, bool is_conditional, bool repeats) {
    std::map<Polynomial, Test> answers;
    const auto test_for = [&](const Polynomial& goal, Value access) -> const Test& {
      const auto [answer, is_new] = answers.try_emplace(goal);
      const auto is_invariant = [&](Value v) { return !positions_.is_inside(v, loop_); };
      if (is_new) answer->second = prover_.test_for(goal, access, is_invariant);
      return answer->second;
    };
    for (const Value v : block.body) {
      Inst& inst = k_[v];
      if (std::ranges::any_of(inst.args, [&](Value arg) { return moving_.contains(arg); })) {
        moving_.insert(v);
      }
      for (const Block& region : inst.regions) {
        visit(region, is_conditional || inst.op == Op::if_, repeats || inst.op == Op::for_);
      }
      for (unsigned open = axes_to_check(k_, inst), k = 0; open >> k != 0; ++k) {
        if ((open >> k & 1U) == 0) continue;
        // Its condition may be what keeps it in range, and a test that fails costs a compilation.
        // An index that all iterations share is cheap to test where it is used, unless that is an
        // inner loop which each runs over elements of its own.
        const bool is_hot =
            repeats && std::ranges::any_of(ElementAccess{inst}.indices(),
                                           [&](Value index) { return moving_.contains(index); });
        if (is_conditional && !is_hot && !moving_.contains(ElementAccess{inst}.index(k))) continue;
        const Axis& axis = k_.array_of(inst).axes[k];
        const Polynomial index = analysis::term_of(k_, ElementAccess{inst}.index(k));
        const Test& below = test_for(extents_.last_index(axis) - index, v);
        if (below.empty()) continue;
        const Test& above = test_for(index - Polynomial(axis.first), v);
        if (above.empty()) continue;
        tests_.insert({below, above});
        inst.in_bounds |= 1U << k;
        remark(k_, number_, Remark::Kind::bounds_at_launch, inst);
      }
    }
  }

  Kernel& k_;
  analysis::Extents extents_;
  analysis::Positions positions_;
  analysis::IndexAnalysis indices_;
  analysis::Prover prover_;

  Value loop_;
  std::size_t number_ = 0;
  std::set<Value> moving_;  // With the loop's indices.
  std::set<Test> tests_;
};

class Tester : public Rewriter {
 public:
  Tester(const Kernel& kernel, const Requirements& requirements)
      : Rewriter(kernel), requirements_(requirements) {}

 private:
  void rewrite(Value v) override {
    if (const auto tests = requirements_.find(v); tests != requirements_.end()) {
      const Value hold = tests_hold(b, tests->second, [this](Value each) { return map(each); });
      b.emit({.op = Op::require, .args = {hold}});
    }
    copy(v);
  }

  const Requirements& requirements_;
};

}  // namespace

void test_bounds_at_launch(Kernel& kernel) {
  if (!analysis::has_unchecked_access(kernel)) return;
  Finder finder(kernel);
  Requirements requirements;
  for (const Value task : kernel.body.body) {
    if (kernel[task].op != Op::offloaded) continue;
    if (std::set<Test> tests = finder.search(kernel[task]); !tests.empty()) {
      requirements[Offloaded{kernel[task]}.loop()] = std::move(tests);
    }
  }
  if (!requirements.empty()) kernel = Tester(kernel, requirements).run();
}

}  // namespace ly::passes
