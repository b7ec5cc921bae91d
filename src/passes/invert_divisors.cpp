#include <algorithm>
#include <set>

#include "analysis/positions.h"
#include "ir/rewriter.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

/// The floats that go into something which turns an error in the last bit into a whole step, as
/// `int(x / cell)` does.
std::set<Value> find_brittle(const Kernel& k) {
  std::set<Value> brittle;
  Values pending;
  walk(k, [&](Value, const Inst& inst) {
    const bool steps = inst.op == Op::floor || inst.op == Op::ceil || inst.op == Op::trunc ||
                       inst.op == Op::eq || inst.op == Op::ne ||
                       (inst.op == Op::cast && !is_float(inst.type.scalar));
    if (steps) pending.insert(pending.end(), inst.args.begin(), inst.args.end());
  });
  while (!pending.empty()) {
    const Value v = pending.back();
    pending.pop_back();
    if (!is_float(k.type(v).scalar) || !has(k[v].op, Pure) || !brittle.insert(v).second) continue;
    pending.insert(pending.end(), k[v].args.begin(), k[v].args.end());
  }
  return brittle;
}

class Inverter : public Rewriter {
 public:
  Inverter(const Kernel& kernel, const std::set<Value>& divisions)
      : Rewriter(kernel), divisions_(divisions) {}

 private:
  void rewrite(Value v) override {
    if (!divisions_.contains(v)) return copy(v);
    Inst product = mapped(v);
    Inst inverse = product;
    inverse.args[0] = b.real(inverse.type, 1);
    product.op = Op::mul;
    product.args[1] = b.emit(std::move(inverse));
    bind(v, b.emit(std::move(product)));
  }

  const std::set<Value>& divisions_;
};

}  // namespace

void invert_divisors(Kernel& kernel) {
  if (std::ranges::count(kernel.insts, Op::div, &Inst::op) == 0) return;
  const analysis::Positions positions(kernel);
  std::set<Value> divisions;
  walk(kernel, kernel.body, [&](Value loop, const Inst& construct) {
    if (construct.op != Op::for_ && construct.op != Op::while_) return;
    walk(kernel, construct.regions[0], [&](Value v, const Inst& inst) {
      // A constant whose inverse is safe has been inverted already.
      if (inst.op == Op::div && (inst.flags & Fast) != 0 && inst.type != Scalar::f16 &&
          is_float(inst.type.scalar) && kernel[inst.args[1]].op != Op::constant &&
          !positions.is_inside(inst.args[1], loop)) {
        divisions.insert(v);
      }
    });
  });
  if (divisions.empty()) return;
  for (const Value v : find_brittle(kernel)) divisions.erase(v);
  if (divisions.empty()) return;
  kernel = Inverter(kernel, divisions).run();
  hoist_invariants(kernel);
}

}  // namespace ly::passes
