#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/passes.h"
#include "support/error.h"

namespace ly::passes {
namespace {

using namespace ir;

// The code after an exit nests one level deeper, and passes recurse on nesting.
constexpr std::size_t kDeepestNesting = 1000;

/// Where an exit leads: out of a construct, to the next iteration of a loop, or (for none) to the
/// end.
struct Destination {
  Value construct;
  bool next_iteration = false;

  auto operator<=>(const Destination&) const = default;
};

struct Exits {
  std::set<Destination> possible;
  bool certain = false;
};

class ExitLowering : public Rewriter {
 public:
  explicit ExitLowering(const Kernel& kernel) : Rewriter(kernel) {
    out.stage = Stage::shallow;
    find_exits(old.body);
    for (const Function& function : old.functions) find_exits(function.body);
    for (std::size_t i = 0; i < old.results.size(); ++i) {
      const Scalar type = old.results[i];
      result_arrays_.push_back(out.add_array({.name = strf("result{}", i),
                                              .element = type,
                                              .slot = kScratchSlot,
                                              .offset = static_cast<int>(i) * 8 / byte_size(type),
                                              .axes = {}}));
    }
    out.scratch_bytes = std::max(out.scratch_bytes, 8 * std::ssize(old.results));
  }

 private:
  Destination destination_of(const Inst& exit) const {
    for (std::size_t level = enclosing_.size(); level-- > 0;) {
      const Value outer = enclosing_[level];
      const Inst& construct = old[outer];
      if (exit.op == Op::continue_ && is_loop(construct.op)) return {outer, true};
      const bool labelled = construct.op != Op::if_ && construct.op != Op::parallel;
      if (exit.op == Op::break_ && labelled && construct.imm == exit.imm) return {outer, false};
    }
    LY_ASSERT(exit.op == Op::return_);
    return {};
  }

  Exits find_exits(const Block& block) {
    Exits all;
    for (const Value v : block.body) {
      const Inst& inst = old[v];
      Exits own;
      if (is_exit(inst.op)) own = {{destination_of(inst)}, true};
      enclosing_.push_back(v);
      own.certain |= inst.op == Op::if_;
      for (const Block& region : inst.regions) {
        const Exits& inner = block_exits_[&region] = find_exits(region);
        own.possible.insert(inner.possible.begin(), inner.possible.end());
        own.certain &= inner.certain;
      }
      enclosing_.pop_back();
      own.possible.erase({v, false});
      own.possible.erase({v, true});
      if (own.possible.empty()) continue;
      all.possible.insert(own.possible.begin(), own.possible.end());
      all.certain |= own.certain;
      exits_[v] = std::move(own);
    }
    return all;
  }

  Value taken(Destination destination) {
    Value& flag = flags_[destination];
    if (!flag) flag = b.variable(Scalar::u1);
    return flag;
  }

  Value none_taken(const std::set<Destination>& destinations) {
    Value none = b.boolean(true);
    for (const Destination d : destinations) none = b.bit_and(none, b.bit_not(b.get(taken(d))));
    return none;
  }

  void emit_sequence(std::span<const Value> sequence) {
    if (b.depth() > kDeepestNesting) {
      throw Error(ErrorKind::compilation,
                  strf("more than {} conditional exits follow one another or are nested; use a "
                       "run-time loop in place of the static one",
                       kDeepestNesting),
                  old.locations[b.location]);
    }
    while (!sequence.empty()) {
      const Value v = sequence.front();
      sequence = sequence.subspan(1);
      const auto exits = exits_.find(v);
      if (exits == exits_.end()) {
        visit(v);
        continue;
      }
      b.location = old[v].location;
      if (old[v].op == Op::if_ && !exits->second.certain && emit_in_arm(old[v], sequence)) return;
      visit(v);
      if (exits->second.certain || sequence.empty()) return;
      b.when(none_taken(exits->second.possible), [&] { emit_sequence(sequence); });
      return;
    }
  }

  // When one arm always exits, what follows belongs in the other and needs no flag.
  bool emit_in_arm(const Inst& branch, std::span<const Value> rest) {
    const auto exits = [&](const Block& arm) { return block_exits_.at(&arm).certain; };
    if (std::ranges::none_of(branch.regions, exits)) return false;
    const auto arm = [&](const Block& block) {
      Values sequence = block.body;
      if (!exits(block)) sequence.insert(sequence.end(), rest.begin(), rest.end());
      emit_sequence(sequence);
      return Values{};
    };
    b.if_(
        map(If{branch}.condition()), [&] { return arm(If{branch}.then()); },
        [&] { return arm(If{branch}.otherwise()); }, branch.flags);
    return true;
  }

  Values rewrite_body(const Block& block) override {
    if (&block == &old.body) b.set(taken({}), b.boolean(false));
    emit_sequence(block.body);
    return map(block.yields);
  }

  void rewrite_function(std::size_t index) override {
    const Function& function = old.functions[index];
    open_like(function.body);
    b.set(taken({}), b.boolean(false));
    function_results_.emplace();
    for (const Type type : function.results) {
      function_results_->push_back(b.variable(type));
      b.set(function_results_->back(), b.integer(type, 0));
    }
    Values yields = rewrite_body(function.body);
    if (yields.empty()) {
      for (const Value result : *function_results_) yields.push_back(b.get(result));
    }
    out.functions[index].body = b.close(yields);
    function_results_.reset();
    flags_.clear();
  }

  void deliver(const Values& results) {
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (function_results_) {
        b.set((*function_results_)[i], results[i]);
      } else {
        b.store(result_arrays_[i], {}, results[i]);
      }
    }
  }

  void rewrite_loop(Value v) {
    const Block& body = old[v].body();
    std::set<Destination> leaving = block_exits_.at(&body).possible;
    Inst loop = mapped(v);
    open_like(body);
    for (const Destination d : leaving) {
      if (d.construct == v) b.set(taken(d), b.boolean(false));
    }
    Values yields = rewrite_body(body);
    leaving.erase({v, true});
    if (loop.op != Op::parallel) {
      yields[0] = b.bit_and(yields[0], none_taken(leaving));
      loop.imm = 0;
    }
    loop.regions.push_back(b.close(yields));
    if (!yields.empty()) yields.erase(yields.begin());
    b.location = old[v].location;
    bind(old[v].results, b.emit(std::move(loop), b.types(yields)));
  }

  void rewrite(Value v) override {
    const Inst& inst = old[v];
    if (is_loop(inst.op)) {
      rewrite_loop(v);
    } else if (inst.op == Op::scope) {
      b.set(taken({v, false}), b.boolean(false));
      rewrite_body(inst.body());
    } else if (is_exit(inst.op)) {
      deliver(map(inst.args));
      b.set(taken(*exits_.at(v).possible.begin()), b.boolean(true));
    } else {
      copy(v);
    }
  }

  Values enclosing_;
  std::map<Value, Exits> exits_;  // Only of instructions that control may escape from.
  std::map<const Block*, Exits> block_exits_;
  std::map<Destination, Value> flags_;
  std::vector<int> result_arrays_;
  std::optional<Values> function_results_;
};

}  // namespace

void lower_exits(Kernel& kernel) { kernel = ExitLowering(kernel).run(); }

}  // namespace ly::passes
