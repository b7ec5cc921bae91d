#include <vector>

#include "ir/rewriter.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

bool recurses(const Kernel& kernel, std::size_t function) {
  std::vector<bool> reached(kernel.functions.size());
  std::vector<std::size_t> pending = {function};
  while (!pending.empty()) {
    const Block& body = kernel.functions[pending.back()].body;
    pending.pop_back();
    walk(kernel, body, [&](Value, const Inst& inst) {
      const auto callee = static_cast<std::size_t>(inst.imm);
      if (inst.op != Op::call || reached[callee]) return;
      reached[callee] = true;
      pending.push_back(callee);
    });
  }
  return reached[function];
}

class Inliner : public Rewriter {
 public:
  explicit Inliner(const Kernel& kernel) : Rewriter(kernel) {
    for (std::size_t i = 0; i < old.functions.size(); ++i) recurses_.push_back(recurses(old, i));
  }

 private:
  void forget_variables(const Block& body) {
    for_each_use(old, body, [&](Value v) {
      if (old[v].op == Op::var) bind(v, Value{});
    });
  }

  void rewrite_function(std::size_t index) override {
    forget_variables(old.functions[index].body);
    Rewriter::rewrite_function(index);
  }

  void rewrite(Value v) override {
    const Inst& inst = old[v];
    const auto callee = static_cast<std::size_t>(inst.imm);
    if (inst.op != Op::call || recurses_[callee]) {
      copy(v);
      return;
    }
    const Block& body = old.functions[callee].body;
    forget_variables(body);
    bind(body.params, map(inst.args));
    bind(inst.results, rewrite_body(body));
  }

  std::vector<bool> recurses_;
};

}  // namespace

void inline_functions(Kernel& kernel) {
  if (kernel.functions.empty()) return;
  kernel = Inliner(kernel).run();
  remove_dead_code(kernel);
}

}  // namespace ly::passes
