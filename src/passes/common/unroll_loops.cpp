#include "analysis/cost.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

constexpr std::int64_t kMostIterations = 32;
constexpr std::int64_t kFewIterations = 4;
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
      own.indexes_variable = is_variable_access(inst) && !old.integer(VariableAccess{inst}.index());
      for (const Block& region : inst.regions) {
        const Measure inner = measure(region);
        own = {own.size + inner.size, own.indexes_variable || inner.indexes_variable};
      }
      const auto iterations = analysis::trip_count(old, inst);
      if (iterations && old.is_integer(For{inst}.continues(), 1) && pays(*iterations, own)) {
        any_ = unrolled_[v] = true;
        own.size *= *iterations;
      }
      total = {total.size + own.size, total.indexes_variable || own.indexes_variable};
    }
    return total;
  }

  static bool pays(std::int64_t iterations, const Measure& body) {
    if (iterations <= 1) return true;
    if (!body.indexes_variable)
      return iterations <= kFewIterations && iterations * body.size <= kSizeBudget;
    return iterations <= kMostIterations && iterations * body.size <= kSizeBudgetForVariables;
  }

  void rewrite(Value v) override {
    if (!unrolled_[v]) {
      copy(v);
      return;
    }
    const For loop{old[v]};
    Value index = map(loop.begin());
    Values carried = map(loop.initial());
    for (auto trips = analysis::trip_count(old, old[v]).value_or(0); trips > 0; --trips) {
      bind(loop.index(), index);
      bind(loop.carried(), carried);
      rewrite_body(old[v].body());
      carried = map(loop.next());
      index = b.add(index, map(loop.step()));
    }
    bind(old[v].results, carried);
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
