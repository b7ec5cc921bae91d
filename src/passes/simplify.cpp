#include "analysis/cost.h"
#include "ir/rewriter.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

/// An arm of this many cycles costs less than a branch that is mispredicted now and then.
constexpr int kCheapArm = 8;

class Simplifier : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  /// Whether a value was made before the one numbered `start`, or needs no making.
  bool precedes(Value v, std::size_t start) const {
    return v.id < start || has(out[v].op, Floating);
  }

  Block rewrite_arm(const Inst& branch, std::size_t arm) {
    const Value condition = map(branch.args[0]);
    bind(branch.args[0], b.boolean(arm == 0));
    Block block = rewrite_block(branch.regions[arm]);
    bind(branch.args[0], condition);
    return block;
  }

  void rewrite_if(Value v) {
    const Inst& branch = old[v];
    const Value condition = map(branch.args[0]);
    if (out.integer(condition)) {
      copy(v);
      return;
    }
    const std::size_t start = out.insts.size();
    Block then = rewrite_arm(branch, 0);
    Block otherwise = rewrite_arm(branch, 1);
    const Values first = then.yields;
    const Values second = otherwise.yields;
    const bool flatten = (branch.flags & Unlikely) == 0 &&
                         analysis::is_cheap_and_pure(out, then, kCheapArm) &&
                         analysis::is_cheap_and_pure(out, otherwise, kCheapArm);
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
    const Block& body = source.regions[0];
    Inst loop = mapped(v);
    const Values initial(loop.args.end() - std::ssize(source.results), loop.args.end());
    if (analysis::trip_count(out, loop) == 0) {
      bind(source.results, initial);
      return;
    }
    const std::size_t first_carried = body.params.size() - initial.size();
    const auto is_fixed = [&](std::size_t i) {
      return body.yields[i + 1] == body.params[first_carried + i];
    };
    open_like(body);
    for (std::size_t i = 0; i < initial.size(); ++i) {
      if (is_fixed(i)) bind(body.params[first_carried + i], initial[i]);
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
};

}  // namespace

void simplify(Kernel& kernel) {
  remove_dead_code(kernel);
  kernel = Simplifier(kernel).run();
  remove_dead_code(kernel);
}

}  // namespace ly::passes
