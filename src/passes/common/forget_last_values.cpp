#include <optional>
#include <vector>

#include "analysis/effects.h"
#include "ir/builder.h"
#include "ir/views.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

constexpr int kDeepestCondition = 8;

class Forgetter {
 public:
  explicit Forgetter(Kernel& kernel)
      : k_(kernel), uses_(analysis::count_uses(kernel)), branch_of_(kernel), leaves_(kernel) {}

  void run() {
    walk(k_, [&](Value, Inst& inst) {
      for (const Value result : inst.results)
        branch_of_[result] = inst.op == Op::if_ ? &inst : nullptr;
    });
    walk(k_, [&](Value, Inst& inst) {
      if (!is_serial_loop(inst)) return;
      const Loop loop{inst};
      if (k_[loop.continues()].op == Op::constant) return;
      for (std::size_t i = 0; i < inst.results.size(); ++i) {
        if (uses_[inst.results[i]] == 0) forget(loop.next()[i], loop.continues());
      }
    });
  }

 private:
  struct Choice {
    Value condition;
    Value* if_true;
    Value* if_false;
  };

  std::optional<Choice> as_choice(Value v) {
    Inst& inst = k_[v];
    if (inst.op == Op::select) {
      const Select select{inst};
      return Choice{select.condition(), &select.if_true(), &select.if_false()};
    }
    Inst* branch = inst.op == Op::result ? branch_of_[v] : nullptr;
    if (branch == nullptr) return std::nullopt;
    const auto position = static_cast<std::size_t>(inst.imm);
    const If arms{*branch};
    return Choice{arms.condition(), &arms.then().yields[position],
                  &arms.otherwise().yields[position]};
  }

  /// Whether the assumptions force a condition to be `wanted`.
  bool must_be(Value v, bool wanted, int depth = 0) {
    for (const auto& [condition, holds] : assumed_) {
      if (condition == v) return holds == wanted;
    }
    const Inst& inst = k_[v];
    if (inst.op == Op::constant) return (inst.imm != 0) == wanted;
    if (++depth > kDeepestCondition) return false;
    if (inst.op == Op::bit_not) return must_be(Unary{inst}.operand(), !wanted, depth);
    if (inst.op == (wanted ? Op::bit_or : Op::bit_and)) {
      return must_be(Binary{inst}.lhs(), wanted, depth) ||
             must_be(Binary{inst}.rhs(), wanted, depth);
    }
    const auto choice = as_choice(v);
    return choice &&
           (must_be(choice->condition, false, depth) || must_be(*choice->if_true, wanted, depth)) &&
           (must_be(choice->condition, true, depth) || must_be(*choice->if_false, wanted, depth));
  }

  void forget(Value& carried, Value go_on) {
    if (must_be(go_on, false)) {
      carried = leaves_.undef(k_.type(carried));
      return;
    }
    if (assumed_.size() == kDeepestCondition || k_[carried].op == Op::undef || uses_[carried] != 1)
      return;
    const auto choice = as_choice(carried);
    if (!choice) return;
    for (const bool holds : {true, false}) {
      assumed_.emplace_back(choice->condition, holds);
      forget(holds ? *choice->if_true : *choice->if_false, go_on);
      assumed_.pop_back();
    }
  }

  Kernel& k_;
  ValueMap<std::uint32_t> uses_;
  ValueMap<Inst*> branch_of_;  // For a result.
  Builder leaves_;
  std::vector<std::pair<Value, bool>> assumed_;
};

}  // namespace

void forget_last_values(Kernel& kernel) { Forgetter(kernel).run(); }

}  // namespace ly::passes
