#include "ir/verify.h"

#include <algorithm>
#include <vector>

#include "support/error.h"

namespace ly::ir {
namespace {

bool is_task(Op op) {
  return op == Op::serial || op == Op::offloaded || op == Op::range_for || op == Op::grid;
}

class Verifier {
 public:
  explicit Verifier(const Kernel& kernel) : k_(kernel), state_(kernel, State::unseen) {}

  void run() {
    results_.assign(k_.results.begin(), k_.results.end());
    block(k_.body);
    for (const Function& function : k_.functions) {
      in_function_ = true;
      results_ = function.results;
      require(have_types(function.body.params, function.params), "wrong function parameters");
      require(k_.stage == Stage::frontend || have_types(function.body.yields, function.results),
              "wrong function results");
      block(function.body);
    }
  }

 private:
  enum class State : std::uint8_t { unseen, visible, out_of_scope };

  void require(bool holds, std::string_view problem) const {
    if (holds) return;
    const int line = current_ != nullptr ? k_.where(*current_).line : 0;
    const std::string_view op = current_ != nullptr ? info(current_->op).name : "kernel";
    LY_BUG("invalid IR in '{}' at '{}', line {}: {}", k_.name, op, line, problem);
  }

  bool have_types(const Values& values, const std::vector<Type>& types) const {
    return std::ranges::equal(values, types, [&](Value v, Type t) { return k_.type(v) == t; });
  }

  void define(Value v) {
    require(state_[v] == State::unseen, "a value is defined twice");
    state_[v] = State::visible;
    scope_.push_back(v);
  }

  void use(Value v) const {
    require(v && (has(k_[v].op, Floating) || state_[v] == State::visible),
            "a value is used out of its scope");
    require(k_[v].op != Op::arg || (k_[v].imm >= 0 && k_[v].imm < k_.slot_count),
            "no such launch slot");
  }

  void block(const Block& body) {
    const std::size_t outer = scope_.size();
    for (const Value param : body.params) define(param);
    for (const Value v : body.body) {
      require(!is_exit(k_[v].op) || v == body.body.back(), "an instruction follows an exit");
      instruction(v);
    }
    for (const Value yielded : body.yields) use(yielded);
    for (; scope_.size() > outer; scope_.pop_back()) state_[scope_.back()] = State::out_of_scope;
  }

  void instruction(Value v) {
    const Inst& inst = k_[v];
    current_ = &inst;
    for (const Value arg : inst.args) use(arg);
    const std::string problem = type_problem(k_, inst);
    require(problem.empty(), problem);
    stage_rules(inst);
    if (is_exit(inst.op)) exit_rules(inst);
    enclosing_.push_back(&inst);
    for (const Block& region : inst.regions) block(region);
    enclosing_.pop_back();
    define(v);
    for (const Value result : inst.results) define(result);
  }

  void stage_rules(const Inst& inst) const {
    require(k_.stage == Stage::frontend || !has(inst.op, Frontend), "only frontend IR has this");
    require(k_.stage == Stage::deep || !has(inst.op, Deep), "only deep IR has this");
    const bool at_top = enclosing_.empty() && !in_function_;
    require(is_task(inst.op) == (at_top && k_.stage == Stage::deep),
            "the body of a deep kernel is a list of tasks");
    require(!is_task(inst.op) || static_cast<std::size_t>(inst.imm) < k_.tasks.size(),
            "no such task");
    if (inst.op == Op::parallel) {
      const auto loops = [](const Inst* outer) { return is_loop(outer->op); };
      require(!in_function_ && std::ranges::none_of(enclosing_, loops),
              "a parallel loop is inside a loop or a function");
    }
  }

  void exit_rules(const Inst& exit) const {
    for (std::size_t level = enclosing_.size(); level-- > 0;) {
      const Inst& construct = *enclosing_[level];
      require(construct.results.empty(), "an exit leaves a region that yields values");
      if (exit.op == Op::continue_ && is_loop(construct.op)) return;
      require(construct.op != Op::parallel, "an exit leaves a parallel loop");
      if (exit.op == Op::break_ && construct.op != Op::if_ && construct.imm == exit.imm) return;
    }
    require(exit.op == Op::return_, "an exit has nothing to leave");
    require(have_types(exit.args, results_), "wrong results");
  }

  const Kernel& k_;
  ValueMap<State> state_;
  Values scope_;
  std::vector<const Inst*> enclosing_;
  std::vector<Type> results_;
  const Inst* current_ = nullptr;
  bool in_function_ = false;
};

}  // namespace

void verify(const Kernel& kernel) { Verifier(kernel).run(); }

}  // namespace ly::ir
