#include <map>
#include <utility>

#include "analysis/effects.h"
#include "ir/views.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

/// Marks what effects depend on, then sweeps the rest.
class DeadCode {
 public:
  explicit DeadCode(Kernel& kernel)
      : k_(kernel),
        effects_(kernel),
        owner_(kernel),
        live_(kernel),
        called_(kernel.functions.size()) {}

  void run() {
    find_roots(k_.body, {}, false);
    while (!pending_.empty()) {
      const Value v = pending_.back();
      pending_.pop_back();
      mark_inputs(v);
    }
    std::vector<Function> kept;
    for (std::size_t i = 0; i < called_.size(); ++i) {
      new_numbers_.push_back(std::ssize(kept));
      if (called_[i]) kept.push_back(std::move(k_.functions[i]));
    }
    k_.functions = std::move(kept);
    sweep(k_.body);
    for (Function& function : k_.functions) sweep(function.body);
  }

 private:
  void mark(Value v) {
    if (v && !std::exchange(live_[v], true)) pending_.push_back(v);
  }

  void find_roots(const Block& block, Value owner, bool in_while) {
    for (const Value param : block.params) owner_[param] = owner;
    for (const Value v : block.body) {
      const Inst& inst = k_[v];
      owner_[v] = owner;
      for (const Value result : inst.results) owner_[result] = v;
      for (const Block& region : inst.regions) {
        find_roots(region, v, in_while || inst.op == Op::while_);
      }
      if (has(inst.op, Writes) && !is_array_access(inst)) {
        writers_.emplace(VariableAccess{inst}.variable(), v);
      } else if (has(inst.op, Writes | Effect) || inst.op == Op::range_for ||
                 (inst.flags & Indivisible) != 0 ||  // Its store looks for it.
                 (k_.stray_reads == Stray::raised && axes_to_check(k_, inst) != 0) ||
                 (inst.op == Op::call && effects_.of_callee(inst).changes_anything())) {
        mark(v);
      } else if (in_while && is_array_access(inst)) {
        mark(owner);  // The loop may be waiting for another thread.
      }
    }
  }

  void mark_carried(const Inst& inst, std::size_t position) {
    const Loop loop{inst};
    mark(loop.initial()[position]);
    mark(loop.carried()[position]);
    mark(loop.next()[position]);
  }

  void mark_inputs(Value v) {
    const Inst& inst = k_[v];
    const Inst& owner = k_[owner_[v]];
    const auto position = static_cast<std::size_t>(inst.imm);
    mark(owner_[v]);
    if (inst.op == Op::param) {
      const std::size_t skipped = owner.op == Op::for_ ? 1 : 0;
      if (is_serial_loop(owner) && position >= skipped) mark_carried(owner, position - skipped);
    } else if (inst.op == Op::result && is_serial_loop(owner)) {
      mark_carried(owner, position);
    } else if (inst.op == Op::result) {
      for (const Block& region : owner.regions) mark(region.yields[position]);
    } else if (inst.op == Op::var) {
      const auto [first, last] = writers_.equal_range(v);
      for (auto writer = first; writer != last; ++writer) mark(writer->second);
    } else {
      mark_operands(inst);
    }
  }

  void mark_operands(const Inst& inst) {
    for (const Value arg : is_serial_loop(inst) ? Loop{inst}.bounds() : inst.args) mark(arg);
    if (is_serial_loop(inst)) mark(Loop{inst}.continues());
    if (inst.op == Op::range_for) {
      for (const Value measured : RangeFor{inst}.measure().yields) mark(measured);
    }
    const auto callee = static_cast<std::size_t>(inst.imm);
    if (inst.op == Op::call && !called_[callee]) {
      called_[callee] = true;
      find_roots(k_.functions[callee].body, {}, false);
      for (const Value result : k_.functions[callee].body.yields) mark(result);
    }
  }

  /// Keeps those of the last `keep.size()` values that `keep` says to, and renumbers definitions.
  void filter(Values& values, const std::vector<bool>& keep, bool defines) {
    std::size_t kept = values.size() - keep.size();
    for (std::size_t from = kept, i = 0; i < keep.size(); ++from, ++i) {
      if (!keep[i]) continue;
      if (defines) k_[values[from]].imm = static_cast<std::int64_t>(kept);
      values[kept++] = values[from];
    }
    values.resize(kept);
  }

  void drop_dead_results(Inst& inst) {
    std::vector<bool> keep;
    for (std::size_t i = 0; i < inst.results.size(); ++i) {
      keep.push_back(live_[is_serial_loop(inst) ? Loop{inst}.carried()[i] : inst.results[i]]);
    }
    filter(inst.results, keep, true);
    for (Block& region : inst.regions) filter(region.yields, keep, false);
    if (is_serial_loop(inst)) {
      filter(inst.args, keep, false);
      filter(inst.body().params, keep, true);
    }
  }

  void sweep(Block& block) {
    std::erase_if(block.body, [&](Value v) { return !live_[v]; });
    for (const Value v : block.body) {
      Inst& inst = k_[v];
      if (inst.op == Op::call) inst.imm = new_numbers_[static_cast<std::size_t>(inst.imm)];
      if (inst.op == Op::modify && !inst.results.empty() && !live_[inst.results[0]]) {
        inst.results.clear();
      }
      if (!inst.regions.empty()) drop_dead_results(inst);
      for (Block& region : inst.regions) sweep(region);
    }
  }

  Kernel& k_;
  analysis::EffectTable effects_;
  ValueMap<Value> owner_;  // The construct around an instruction, or the one that defines a value.
  ValueMap<bool> live_;
  Values pending_;
  std::multimap<Value, Value> writers_;  // Of each variable.
  std::vector<bool> called_;
  std::vector<std::int64_t> new_numbers_;
};

}  // namespace

void remove_dead_code(Kernel& kernel) { DeadCode(kernel).run(); }

}  // namespace ly::passes
