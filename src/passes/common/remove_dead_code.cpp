#include <map>
#include <utility>

#include "analysis/effects.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

bool carries_values(const Inst& inst) { return inst.op == Op::for_ || inst.op == Op::while_; }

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
      if (has(inst.op, Writes) && !analysis::is_array_access(inst)) {
        writers_.emplace(inst.args[0], v);
      } else if (has(inst.op, Writes | Effect) || inst.op == Op::range_for ||
                 (inst.op == Op::call && effects_.of_callee(inst).changes_anything())) {
        mark(v);
      } else if (in_while && analysis::is_array_access(inst)) {
        mark(owner);  // The loop may be waiting for another thread.
      }
    }
  }

  void mark_carried(const Inst& loop, std::size_t position) {
    const Block& body = loop.regions[0];
    const std::size_t from_end = loop.results.size() - position;
    mark(loop.args[loop.args.size() - from_end]);
    mark(body.params[body.params.size() - from_end]);
    mark(body.yields[position + 1]);
  }

  void mark_inputs(Value v) {
    const Inst& inst = k_[v];
    const Inst& owner = k_[owner_[v]];
    const auto position = static_cast<std::size_t>(inst.imm);
    mark(owner_[v]);
    if (inst.op == Op::param) {
      const std::size_t skipped = owner.op == Op::for_ ? 1 : 0;
      if (carries_values(owner) && position >= skipped) mark_carried(owner, position - skipped);
    } else if (inst.op == Op::result && carries_values(owner)) {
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
    const std::size_t carried = carries_values(inst) ? inst.results.size() : 0;
    for (std::size_t i = 0; i + carried < inst.args.size(); ++i) mark(inst.args[i]);
    if (carries_values(inst)) mark(inst.regions[0].yields[0]);
    if (inst.op == Op::range_for) {
      for (const Value measured : inst.regions[0].yields) mark(measured);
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
      const Values& params = inst.regions[0].params;
      keep.push_back(live_[carries_values(inst) ? params[params.size() - inst.results.size() + i]
                                                : inst.results[i]]);
    }
    filter(inst.results, keep, true);
    for (Block& region : inst.regions) filter(region.yields, keep, false);
    if (carries_values(inst)) {
      filter(inst.args, keep, false);
      filter(inst.regions[0].params, keep, true);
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
