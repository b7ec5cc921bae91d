#include <algorithm>

#include "analysis/effects.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

bool repeats(Op op) {
  return op == Op::for_ || op == Op::while_ || op == Op::parallel || op == Op::lanes ||
         op == Op::each_lane;
}

class Hoister {
 public:
  explicit Hoister(Kernel& kernel) : k_(kernel), effects_(kernel), level_(kernel) {}

  void run() {
    for (Function& function : k_.functions) hoist(function.body, 0);
    moves_loads_ = true;
    hoist(k_.body, 0);
  }

 private:
  // The outermost loop decides, since in a parallel one another thread may be the writer.
  bool is_fixed_load(const Inst& inst) const {
    if ((inst.flags & Steady) != 0) return true;
    if (inst.op != Op::load || !moves_loads_ || effects_.overlaps(written_, inst.imm) ||
        k_.array_of(inst).level >= 0) {
      return false;
    }
    return std::ranges::equal(inst.args, k_.array_of(inst).axes, [&](Value v, const Axis& axis) {
      const auto index = k_.integer(v);
      return index && axis.extent.is_known() && *index >= axis.first &&
             *index < axis.first + axis.extent.value;
    });
  }

  void hoist_regions(Inst& inst, std::size_t lowest, Values& body) {
    if (!repeats(inst.op)) {
      const bool rare = (inst.flags & Unlikely) != 0;
      for (Block& region : inst.regions) hoist(region, rare ? before_loop_.size() : lowest);
      return;
    }
    if (before_loop_.empty()) written_ = effects_.of(inst.regions[0]).writes;
    before_loop_.emplace_back();
    hoist(inst.regions[0], lowest);
    body.insert(body.end(), before_loop_.back().begin(), before_loop_.back().end());
    before_loop_.pop_back();
  }

  /// Nothing in the block moves to a loop depth below `lowest`.
  void hoist(Block& block, std::size_t lowest) {
    const std::size_t depth = before_loop_.size();
    for (const Value param : block.params) level_[param] = depth;
    Values body;
    for (const Value v : block.body) {
      Inst& inst = k_[v];
      std::size_t level = depth;
      if (has(inst.op, Pure) || is_fixed_load(inst)) {
        level = lowest;
        for (const Value arg : inst.args) level = std::max(level, level_[arg]);
      }
      if (!inst.regions.empty()) hoist_regions(inst, lowest, body);
      level_[v] = level;
      for (const Value result : inst.results) level_[result] = level;
      (level == depth ? body : before_loop_[level]).push_back(v);
    }
    block.body = std::move(body);
  }

  Kernel& k_;
  analysis::EffectTable effects_;
  ValueMap<std::size_t> level_;      // How many loops are around a value's definition.
  std::vector<Values> before_loop_;  // What has left each open loop.
  std::set<std::int64_t> written_;
  bool moves_loads_ = false;
};

}  // namespace

void hoist_invariants(Kernel& kernel) { Hoister(kernel).run(); }

}  // namespace ly::passes
