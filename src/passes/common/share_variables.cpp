#include <algorithm>
#include <map>

#include "analysis/positions.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

class Sharer : public Rewriter {
 public:
  explicit Sharer(const Kernel& kernel) : Rewriter(kernel), positions_(kernel) {
    walk(old, [&](Value v, const Inst& inst) {
      if (inst.op == Op::parallel) loops_.push_back(positions_[v]);
    });
  }

 private:
  bool is_shared(Value var) const {
    const analysis::Span uses = positions_[var];
    return std::ranges::any_of(
        loops_, [&](analysis::Span loop) { return loop.overlaps(uses) && !loop.contains(uses); });
  }

  void access_scratch(Value v) {
    const Inst& inst = old[v];
    const Value variable = VariableAccess{inst}.variable();
    const Inst& var = old[variable];
    auto [entry, is_new] = arrays_.try_emplace(variable);
    if (is_new) entry->second = out.add_scratch_array("local variable", var.type.scalar, var.imm);
    Inst access = mapped(v);
    access.op = inst.op == Op::get ? Op::load : inst.op == Op::set ? Op::store : Op::atomic;
    access.imm = entry->second;
    access.args.erase(access.args.begin());
    const Value last = b.integer(Scalar::u32, var.imm - 1);
    Value& index = ElementAccess{access}.index(0);
    index = b.cast(Scalar::i32, b.min(b.cast(Scalar::u32, index), last));
    bind(v, b.emit(std::move(access)));
  }

  void update_privately(Value v) {
    const Inst update = mapped(v);
    const VariableAccess access{update};
    const Value before = b.get(access.variable(), access.index());
    const Value after = b.emit({.op = op_of(update.combine),
                                .type = update.type,
                                .flags = update.flags,
                                .args = {before, access.value()}});
    b.set(access.variable(), access.index(), after);
    bind(v, before);
  }

  void rewrite(Value v) override {
    const Inst& inst = old[v];
    if (is_variable_access(inst) && is_shared(VariableAccess{inst}.variable())) {
      access_scratch(v);
    } else if (inst.op == Op::update) {
      update_privately(v);
    } else {
      copy(v);
    }
  }

  analysis::Positions positions_;
  std::vector<analysis::Span> loops_;
  std::map<Value, int> arrays_;
};

}  // namespace

void share_variables(Kernel& kernel) {
  const auto is_variable = [](const Inst& inst) { return inst.op == Op::var; };
  if (std::ranges::any_of(kernel.insts, is_variable)) kernel = Sharer(kernel).run();
}

}  // namespace ly::passes
