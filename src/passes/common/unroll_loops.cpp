#include "analysis/cost.h"
#include "ir/rewriter.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

constexpr std::int64_t kMostPasses = 32;
constexpr std::int64_t kFewPasses = 4;
// Budgets for the unrolled size. Constant indices keep variables in registers, which is worth more.
constexpr std::int64_t kSizeBudget = 128;
constexpr std::int64_t kSizeBudgetForVariables = 512;

class Unroller : public Rewriter {
 public:
  explicit Unroller(const Kernel& kernel) : Rewriter(kernel), unrolled_(kernel) {
    measure(old.body);
    for (const Function& function : old.functions) measure(function.body);
  }

  bool has_work() const { return any_; }

 private:
  struct Measure {
    std::int64_t size = 0;  // After unrolling inner loops.
    bool indexes_variable = false;
  };

  Measure measure(const Block& block) {
    Measure total;
    for (const Value v : block.body) {
      const Inst& inst = old[v];
      Measure own{.size = has(inst.op, Library) ? info(inst.op).cost : 1};
      own.indexes_variable = (inst.op == Op::get || inst.op == Op::set || inst.op == Op::update) &&
                             !old.integer(inst.args[1]);
      for (const Block& region : inst.regions) {
        const Measure inner = measure(region);
        own = {own.size + inner.size, own.indexes_variable || inner.indexes_variable};
      }
      const auto passes = analysis::trip_count(old, inst);
      if (passes && old.is_integer(inst.regions[0].yields[0], 1) && pays(*passes, own)) {
        any_ = unrolled_[v] = true;
        own.size *= *passes;
      }
      total = {total.size + own.size, total.indexes_variable || own.indexes_variable};
    }
    return total;
  }

  static bool pays(std::int64_t passes, const Measure& body) {
    if (passes <= 1) return true;
    if (!body.indexes_variable) return passes <= kFewPasses && passes * body.size <= kSizeBudget;
    return passes <= kMostPasses && passes * body.size <= kSizeBudgetForVariables;
  }

  void rewrite(Value v) override {
    if (!unrolled_[v]) {
      copy(v);
      return;
    }
    const Inst& loop = old[v];
    const Block& body = loop.regions[0];
    Values state = map(loop.args);
    const Value step = state[2];
    state.erase(state.begin() + 1, state.begin() + 3);
    for (auto passes = analysis::trip_count(old, loop).value_or(0); passes > 0; --passes) {
      const Value index = state[0];
      bind(body.params, state);
      state = rewrite_body(body);
      state[0] = b.add(index, step);
    }
    bind(loop.results, {state.begin() + 1, state.end()});
  }

  ValueMap<bool> unrolled_;
  bool any_ = false;
};

}  // namespace

void unroll_loops(Kernel& kernel) {
  Unroller unroller(kernel);
  if (unroller.has_work()) kernel = unroller.run();
}

}  // namespace ly::passes
