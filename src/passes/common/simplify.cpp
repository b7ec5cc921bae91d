#include <ranges>
#include <set>

#include "analysis/cost.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

/// An arm of this many cycles costs less than a branch that is mispredicted now and then.
constexpr int kCheapArm = 8;

bool only_computes(const Kernel& k, const Block& block) {
  bool is_pure = true;
  walk(k, block,
       [&](Value, const Inst& inst) { is_pure &= has(inst.op, Pure) || inst.op == Op::if_; });
  return is_pure;
}

class Simplifier : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  /// Whether a value was made before the one numbered `start`, or needs no making.
  bool precedes(Value v, std::size_t start) const {
    return v.id < start || has(out[v].op, Floating);
  }

  // In `while a and b`, only the last iteration skips `b`. Computing it always lets the body reuse
  // it.
  void find_loop_tests(const Inst& loop) {
    std::set<Value> needed = {Loop{loop}.continues()};
    for (const Value v : loop.body().body | std::views::reverse) {
      const Inst& inst = old[v];
      if (inst.op == Op::bit_and && needed.contains(v)) {
        needed.insert(inst.args.begin(), inst.args.end());
      } else if (inst.op == Op::if_ && inst.results.size() == 1 &&
                 needed.contains(inst.results[0]) && If{inst}.otherwise().body.empty() &&
                 old.is_integer(If{inst}.otherwise().yields[0], 0)) {
        needed.insert(If{inst}.condition());
        if (only_computes(old, If{inst}.then())) loop_tests_.insert(v);
      }
    }
  }

  Block rewrite_arm(const Inst& branch, bool holds) {
    const Value condition = map(If{branch}.condition());
    bind(If{branch}.condition(), b.boolean(holds));
    Block block = rewrite_block(If{branch}.arm(holds));
    bind(If{branch}.condition(), condition);
    return block;
  }

  void rewrite_if(Value v) {
    const Inst& branch = old[v];
    const Value condition = map(If{branch}.condition());
    if (out.integer(condition)) {
      copy(v);
      return;
    }
    const std::size_t start = out.insts.size();
    Block then = rewrite_arm(branch, true);
    Block otherwise = rewrite_arm(branch, false);
    const Values first = then.yields;
    const Values second = otherwise.yields;
    const bool is_cheap = analysis::is_cheap_and_pure(out, then, kCheapArm) &&
                          analysis::is_cheap_and_pure(out, otherwise, kCheapArm);
    const bool flatten = (branch.flags & Unlikely) == 0 && (is_cheap || loop_tests_.contains(v));
    Values results;
    if (flatten) {
      b.splice(std::move(then));
      b.splice(std::move(otherwise));
    } else {
      results = b.if_(condition, std::move(then), std::move(otherwise), branch.flags);
    }
    for (std::size_t i = 0; i < first.size(); ++i) {
      const bool selectable = flatten || (precedes(first[i], start) && precedes(second[i], start));
      bind(branch.results[i], selectable ? b.select(condition, first[i], second[i]) : results[i]);
    }
  }

  void rewrite_loop(Value v) {
    const Inst& source = old[v];
    const Block& body = source.body();
    Inst loop = mapped(v);
    const Values initial = map(Loop{source}.initial());
    if (analysis::trip_count(out, loop) == 0) {
      bind(source.results, initial);
      return;
    }
    const ValueSpan carried = Loop{source}.carried();
    const auto is_fixed = [&](std::size_t i) { return Loop{source}.next()[i] == carried[i]; };
    find_loop_tests(source);
    open_like(body);
    for (std::size_t i = 0; i < initial.size(); ++i) {
      if (is_fixed(i)) bind(carried[i], initial[i]);
    }
    loop.regions.push_back(b.close(rewrite_body(body)));
    const Values results = b.emit(std::move(loop), b.types(initial));
    for (std::size_t i = 0; i < initial.size(); ++i) {
      bind(source.results[i], is_fixed(i) ? initial[i] : results[i]);
    }
  }

  void rewrite(Value v) override {
    switch (old[v].op) {
      case Op::if_: rewrite_if(v); break;
      case Op::for_:
      case Op::while_: rewrite_loop(v); break;
      default: copy(v);
    }
  }

  std::set<Value> loop_tests_;
};

}  // namespace

void simplify(Kernel& kernel) {
  remove_dead_code(kernel);
  kernel = Simplifier(kernel).run();
  remove_dead_code(kernel);
}

}  // namespace ly::passes
