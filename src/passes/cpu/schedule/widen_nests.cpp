#include <algorithm>
#include <map>

#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/cpu/schedule/choose_tile.h"

namespace ly::passes {
namespace {

using namespace ir;

/// For the number of a task, the loops that become its further axes, outermost first.
using Nests = std::map<std::int64_t, Values>;

/// The loop that ends a block, if all before it can be done again in each of its iterations.
Value only_loop(TaskAnalysis& task, const Block& block) {
  const Kernel& k = task.kernel;
  if (block.body.empty()) return {};
  const Value last = block.body.back();
  const auto may_repeat = [&](Value v) {
    return v == last || has(k[v].op, Pure) ||
           (k[v].op == Op::load && !task.facts.effects.overlaps(task.effects.writes, k[v].imm));
  };
  const auto is_invariant = [&](Value v) {
    return !task.facts.positions.is_inside(v, task.parallel);
  };
  const bool fits = is_plain_loop(k, k[last]) && k[last].results.empty() &&
                    has_loops(k, k[last].body()) && std::ranges::all_of(block.body, may_repeat) &&
                    std::ranges::all_of(Loop{k[last]}.bounds(), is_invariant) &&
                    k.type(For{k[last]}.index()) == k.type(k[task.parallel].body().params[0]);
  return fits ? last : Value{};
}

Values further_axes(TaskAnalysis& task) {
  Values loops;
  for (Value loop = only_loop(task, task.kernel[task.parallel].body()); loop;
       loop = only_loop(task, task.kernel[loop].body())) {
    if (task.why_no_tiles() != nullptr || !task.may_have_lanes(loop) ||
        task.plan(loop).tier != Tier::independent ||
        task.kernel.where(task.kernel[loop]).loop_lanes != 0) {
      break;
    }
    loops.push_back(loop);
  }
  return loops;
}

class Widener : public Rewriter {
 public:
  Widener(const Kernel& kernel, const Nests& nests) : Rewriter(kernel), nests_(nests) {}

 private:
  void widen(Value parallel, const Values& inner) {
    Inst loop = mapped(parallel);
    Block indices{.params = old[parallel].body().params};
    for (const Value v : inner) {
      const For axis{old[v]};
      loop.args.insert(loop.args.end(), {map(axis.begin()), map(axis.end())});
      indices.params.push_back(axis.index());
    }
    open_like(indices);
    rewrite_body(old[parallel].body());
    loop.regions.push_back(b.close());
    b.emit(std::move(loop));
  }

  void rewrite(Value v) override {
    const Inst& inst = old[v];
    if (inst.op == Op::offloaded) {
      const auto nest = nests_.find(inst.imm);
      inner_ = nest == nests_.end() ? Values{} : nest->second;
    }
    if (inst.op == Op::parallel && !inner_.empty()) {
      widen(v, inner_);
    } else if (std::ranges::count(inner_, v) != 0) {
      rewrite_body(inst.body());
    } else {
      copy(v);
    }
  }

  const Nests& nests_;
  Values inner_;
};

}  // namespace

void widen_nests_for_tiles(Kernel& kernel, const Target& target) {
  if (std::ranges::count(kernel.insts, Op::for_, &Inst::op) < 2) return;
  Nests nests;
  analysis::Facts facts(kernel);
  for (const Value v : kernel.body.body) {
    if (kernel[v].op != Op::offloaded) continue;
    TaskAnalysis task(facts, v, target);
    if (Values loops = further_axes(task); !loops.empty()) nests[kernel[v].imm] = std::move(loops);
  }
  if (nests.empty()) return;

  const Kernel trial = Widener(kernel, nests).run();
  analysis::Facts widened(trial);
  for (const Value v : trial.body.body) {
    if (!nests.contains(trial[v].imm)) continue;
    TaskAnalysis task(widened, v, target);
    Notes unheard;
    const std::optional<LoopSchedule> tiled = choose_tile(task, unheard);
    if (!tiled || !tiled->strip_axis) nests.erase(trial[v].imm);
  }
  if (!nests.empty()) kernel = Widener(kernel, nests).run();
}

}  // namespace ly::passes
