#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "analysis/positions.h"
#include "ir/rewriter.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

/// Whether an error in the last bit of an operand can become a whole step, as in `int(x / cell)`
/// or `x / cell < 3`.
bool steps(const Inst& inst) {
  switch (inst.op) {
    case Op::floor:
    case Op::ceil:
    case Op::trunc:
    case Op::rint:
    case Op::round:
    case Op::rem:
    case Op::mod:
    case Op::floor_div:
    case Op::eq:
    case Op::ne:
    case Op::lt:
    case Op::le:
    case Op::call: return true;
    case Op::cast:
    case Op::bitcast: return !is_float(inst.type.scalar);
    default: return false;
  }
}

/// Whether a function's value is exact only at 0, where the product is exact too.
bool blurs(Op op) {
  return op == Op::exp || op == Op::sin || op == Op::cos || op == Op::tan || op == Op::tanh;
}

/// Notes what the results, parameters and variables of an instruction may be made from.
void add_sources(const Inst& inst, std::map<Value, Values>& sources) {
  if (inst.op == Op::set || inst.op == Op::update)
    sources[inst.args[0]].push_back(inst.args.back());
  for (std::size_t i = 0; i < inst.results.size(); ++i) {
    const auto from_end = static_cast<std::ptrdiff_t>(inst.results.size() - i);
    Values& of_result = sources[inst.results[i]];
    if (inst.regions.empty()) of_result = inst.args;
    for (const Block& region : inst.regions) of_result.push_back(region.yields.end()[-from_end]);
    if (inst.op != Op::for_ && inst.op != Op::while_) continue;
    of_result.push_back(inst.args.end()[-from_end]);
    sources[inst.regions[0].params.end()[-from_end]] = of_result;
  }
}

/// The floats that go into something that steps.
std::set<Value> find_brittle(const Kernel& k) {
  Values pending;
  std::map<Value, Values> sources;
  walk(k, [&](Value, const Inst& inst) {
    if (steps(inst)) pending.insert(pending.end(), inst.args.begin(), inst.args.end());
    add_sources(inst, sources);
  });
  std::set<Value> brittle;
  while (!pending.empty()) {
    const Value v = pending.back();
    pending.pop_back();
    if (!is_float(k.type(v).scalar) || blurs(k[v].op) || !brittle.insert(v).second) continue;
    const Values& from = sources.contains(v) ? sources.at(v) : k[v].args;
    pending.insert(pending.end(), from.begin(), from.end());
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
    const Inst division = mapped(v);
    const Type type = division.type;
    const Value divisor = division.args[1];
    // The inverse of a huge divisor would be denormal, and so count as zero.
    const Value limit = b.real(type, std::ldexp(1.0, type == Scalar::f32 ? 124 : 1020));
    const Value is_huge = b.lt(limit, b.unary(Op::abs, divisor));
    const Value scale = b.select(is_huge, b.real(type, 1.0 / 16), b.real(type, 1));
    const Value inverse = b.div(b.real(type, 1), b.mul(divisor, scale));
    // Only the last product is fast, or the two could be regrouped.
    bind(v, b.emit({.op = Op::mul,
                    .type = type,
                    .flags = division.flags,
                    .args = {b.mul(division.args[0], inverse), scale}}));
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
