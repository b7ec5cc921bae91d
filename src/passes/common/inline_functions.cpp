#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "analysis/effects.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/common/call_graph.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

// In instructions. A call spills every register, which a body of this size outweighs.
constexpr std::int64_t kLeastBody = 200;
constexpr std::int64_t kLeastSaved = 400;
/// A loop that calls a function with effects has no lanes, so that is a last resort.
constexpr std::int64_t kLeastSavedWithEffects = 4000;

/// Decides which functions stay calls, from the innermost out.
class Keeper {
 public:
  Keeper(const Kernel& kernel, const CallGraph& graph)
      : k_(kernel), table_(kernel), is_kept_(graph.recurses), sizes_(kernel.functions.size()) {
    walk(k_, [&](Value, const Inst& inst) {
      if (inst.op == Op::load) loaded_.insert(inst.imm);
      if (is_array_access(inst) && has(inst.op, Writes)) written_.insert(inst.imm);
    });
    for (const std::size_t function : graph.callees_first) {
      const Block& body = k_.functions[function].body;
      const std::int64_t size = sizes_[function] = size_of(body);
      const std::int64_t saved = size * (graph.call_sites[function] - 1);
      if (size < kLeastBody || saved < kLeastSaved) continue;
      const analysis::Effects effects = table_.of(body);
      const bool has_effects = !effects.writes.empty() || effects.prints;
      if ((!has_effects || saved >= kLeastSavedWithEffects) && may_be_hidden(effects)) {
        is_kept_[function] = true;
      }
    }
  }

  std::vector<bool> kept() && { return std::move(is_kept_); }

 private:
  /// After inlining. Most accesses to variables will go.
  std::int64_t size_of(const Block& body) const {
    constexpr std::int64_t kVast = std::int64_t{1} << 31;
    std::int64_t size = 0;
    walk(k_, body, [&](Value, const Inst& inst) {
      const auto callee = static_cast<std::size_t>(inst.imm);
      if (inst.op == Op::call && !is_kept_[callee]) {
        size += sizes_[callee];
      } else if (inst.op != Op::get && inst.op != Op::set) {
        size += has(inst.op, Library) || inst.op == Op::call ? info(inst.op).cost : 1;
      }
    });
    return std::min(size, kVast);
  }

  /// Reductions, recurrences and activation are recognised only in the body of a loop.
  bool may_be_hidden(const analysis::Effects& effects) const {
    const auto is_harmless = [&](std::int64_t number) {
      const Array& array = k_.arrays[static_cast<std::size_t>(number)];
      return array.level < 0 && array.words < 0 &&
             !(table_.overlaps(loaded_, number) && table_.overlaps(written_, number));
    };
    return std::ranges::all_of(effects.reads, is_harmless) &&
           std::ranges::all_of(effects.writes, is_harmless);
  }

  const Kernel& k_;
  analysis::EffectTable table_;
  std::vector<bool> is_kept_;
  std::vector<std::int64_t> sizes_;
  std::set<std::int64_t> loaded_;
  std::set<std::int64_t> written_;
};

class Inliner : public Rewriter {
 public:
  Inliner(const Kernel& kernel, std::vector<bool> is_kept)
      : Rewriter(kernel), is_kept_(std::move(is_kept)) {}

 private:
  void forget_variables(const Block& body) {
    for_each_use(old, body, [&](Value v) {
      if (old[v].op == Op::var) bind(v, Value{});
    });
  }

  void rewrite_function(std::size_t index) override {
    if (!is_kept_[index]) return;  // Nothing will call it.
    forget_variables(old.functions[index].body);
    Rewriter::rewrite_function(index);
  }

  void rewrite(Value v) override {
    const Inst& inst = old[v];
    const auto callee = static_cast<std::size_t>(inst.imm);
    if (inst.op != Op::call || is_kept_[callee]) {
      copy(v);
      return;
    }
    const Block& body = old.functions[callee].body;
    forget_variables(body);
    bind(body.params, map(inst.args));
    bind(inst.results, rewrite_body(body));
  }

  std::vector<bool> is_kept_;
};

}  // namespace

void inline_functions(Kernel& kernel) {
  if (kernel.functions.empty()) return;
  kernel = Inliner(kernel, CallGraph(kernel).recurses).run();
  remove_dead_code(kernel);
}

void inline_small_functions(Kernel& kernel) {
  if (kernel.functions.empty()) return;
  kernel = Inliner(kernel, Keeper(kernel, CallGraph(kernel)).kept()).run();
  remove_dead_code(kernel);
}

}  // namespace ly::passes
