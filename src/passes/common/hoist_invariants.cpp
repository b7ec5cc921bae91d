#include <algorithm>
#include <map>
#include <utility>

#include "analysis/cost.h"
#include "analysis/effects.h"
#include "ir/views.h"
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
    return inst.op == Op::load && moves_loads_ && !effects_.overlaps(written_, inst.imm) &&
           k_.array_of(inst).level < 0;
  }

  bool is_in_range(Value index, const Axis& axis) const {
    const auto is_inside = [&](std::int64_t value) {
      return axis.extent.is_known() && value >= axis.first &&
             value < axis.first + axis.extent.value;
    };
    if (const auto constant = k_.integer(index)) return is_inside(*constant);
    const auto counter = bounds_.find(index);
    if (counter == bounds_.end()) return false;
    auto [begin, end] = counter->second;
    const bool is_guarded = k_[end].op == Op::select && Select{k_[end]}.if_false() == begin;
    if (is_guarded) end = Select{k_[end]}.if_true();
    const auto first = k_.integer(begin);
    if (!first || *first < axis.first) return false;
    if (const auto stop = k_.integer(end)) return is_inside(*stop - 1);
    return k_[end].op == Op::arg && k_[end].imm == axis.extent.slot && axis.first == 0;
  }

  /// The outermost loop depth at which an instruction may run without harm, if there is one.
  std::optional<std::size_t> harmless_from(const Inst& inst) const {
    if (has(inst.op, Pure) || (inst.flags & Speculatable) != 0) return 0;
    if (!is_fixed_load(inst)) return std::nullopt;
    const auto fits = [&](Value index, const Axis& axis) { return is_in_range(index, axis); };
    return std::ranges::equal(inst.args, k_.array_of(inst).axes, fits) ? 0 : certain_from_;
  }

  void hoist_regions(Inst& inst, std::size_t lowest, Values& body) {
    const std::size_t certain_before = certain_from_;
    const bool surely_runs = inst.op == Op::while_ || analysis::trip_count(k_, inst) > 0;
    if (!surely_runs) certain_from_ = before_loop_.size() + (repeats(inst.op) ? 1 : 0);
    hoist_within(inst, lowest, body);
    certain_from_ = certain_before;
  }

  void hoist_within(Inst& inst, std::size_t lowest, Values& body) {
    if (!repeats(inst.op)) {
      bool is_rare = (inst.flags & Unlikely) != 0;
      for (Block& region : inst.regions) {
        hoist(region, std::exchange(is_rare, false) ? before_loop_.size() : lowest);
      }
      return;
    }
    if (before_loop_.empty()) written_ = effects_.of(inst.body()).writes;
    if (inst.op == Op::parallel || inst.op == Op::for_) {
      const CountedLoop loop{inst};
      for (std::size_t k = 0; k < loop.axes(); ++k) {
        bounds_[loop.index(k)] = {loop.begin(k), loop.end(k)};
      }
    }
    before_loop_.emplace_back();
    hoist(inst.body(), lowest);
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
      if (const auto outermost = harmless_from(inst)) {
        level = std::max(lowest, *outermost);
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
  std::map<Value, std::pair<Value, Value>> bounds_;  // The begin and the end of each counter.
  std::size_t certain_from_ = 0;  // Whenever code at this depth runs, so does the open block.
  bool moves_loads_ = false;
};

}  // namespace

void hoist_invariants(Kernel& kernel) { Hoister(kernel).run(); }

}  // namespace ly::passes
