// A call becomes one loop that holds the code of every function that it can reach. That code is cut
// at each call into stretches, and a variable says which stretch runs next. What is needed after a
// call waits in a frame, which is a row of a long variable.

#include "passes/common/unwind_recursion.h"

#include <algorithm>
#include <functional>
#include <map>
#include <ranges>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "analysis/positions.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/passes.h"
#include "support/format.h"

namespace ly::passes {
namespace {

using namespace ir;
using ValueSet = std::set<Value>;

/// Each thread of a GPU has room for all these frames, and a reverse pass copies them.
constexpr std::int64_t kMostFrames = 128;

std::string full_stack_text() {
  return strf(
      "recurses more than {} calls deep, which is the limit in a shader and where a derivative "
      "passes; write it as a loop",
      kMostFrames);
}

/// Where the functions are cut, and what each call must keep.
class Cuts {
 public:
  explicit Cuts(const Kernel& kernel) : k_(kernel), positions_(kernel) {
    for (const Function& function : kernel.functions) {
      find_cuts(function.body);
      outliving_.insert(function.body.params.begin(), function.body.params.end());
      live_before(function.body, {});
    }
  }

  /// Whether it is a call, or a construct that has one.
  bool is_cut(Value v) const { return cut_.contains(v); }
  /// Whether a value is made outside all whole constructs, so that later stretches may use it.
  bool may_outlive_stretch(Value v) const { return outliving_.contains(v); }
  /// Values and variables.
  const ValueSet& needed_after(Value call) const { return needed_after_.at(call); }

 private:
  bool find_cuts(const Block& block) {
    bool has_cut = false;
    for (const Value v : block.body) {
      bool is_cut = k_[v].op == Op::call;
      for (const Block& region : k_[v].regions) is_cut |= find_cuts(region);
      if (is_cut) cut_.insert(v);
      has_cut |= is_cut;
    }
    return has_cut;
  }

  /// Adds what an instruction and its regions use of all that exists outside it.
  void add_uses(Value v, ValueSet& live) const {
    for_each_use(k_, Block{{}, {v}, {}}, [&](Value used) {
      const bool is_fixed = has(k_[used].op, Floating) && k_[used].op != Op::var;
      const bool is_own = !k_[v].regions.empty() && positions_.is_inside(used, v);
      if (!is_fixed && !is_own) live.insert(used);
    });
  }

  ValueSet live_before(const Block& block, ValueSet live) {
    outliving_.insert(block.params.begin(), block.params.end());
    for (const Value yielded : block.yields) {
      if (!has(k_[yielded].op, Floating)) live.insert(yielded);
    }
    for (const Value each : std::views::reverse(block.body)) {
      const Inst& inst = k_[each];
      Values made = inst.results;
      if (inst.type.scalar != Scalar::none) made.push_back(each);
      for (const Value v : made) {
        outliving_.insert(v);
        live.erase(v);
      }
      if (inst.op == Op::call) needed_after_[each] = live;
      if (inst.op == Op::if_ && is_cut(each)) {
        for (const Block& arm : inst.regions) live_before(arm, live);
      }
      add_uses(each, live);
      if (is_serial_loop(inst) && is_cut(each)) {
        ValueSet throughout = live;
        if (inst.op == Op::for_) throughout.insert(For{inst}.index());
        live_before(inst.body(), std::move(throughout));
      }
    }
    return live;
  }

  const Kernel& k_;
  analysis::Positions positions_;
  ValueSet cut_;
  ValueSet outliving_;
  std::map<Value, ValueSet> needed_after_;
};

class Unwinder : public Rewriter {
 public:
  explicit Unwinder(const Kernel& kernel) : Rewriter(kernel), cuts_(kernel) {}

 private:
  using Label = std::int64_t;
  static constexpr Label kDone = 0;  ///< So the outermost call returns there.

  struct Callee {
    Label entry = 0;
    Values results;  ///< Variables.
  };

  /// The frames of one type of scalar.
  struct Frames {
    std::int64_t width = 0;
    Value cells;
  };

  /// The loop that stands for one call from the kernel's own body.
  struct Machine {
    std::map<std::int64_t, Callee> callees;
    std::map<Scalar, Frames> frames;
    std::map<Value, Value> homes;  ///< A variable for each value that may outlive its stretch.
    ValueSet at_hand;              ///< The values that the open stretch has made or fetched.
    Value next, depth, returns, has_overflowed;
    Label labels = kDone;
    Value stretch_runs;
  };

  void rewrite_function(std::size_t /*index*/) override {}

  void rewrite(Value v) override {
    const Inst& call = old[v];
    if (call.op != Op::call) return copy(v);
    m_ = {.next = zeroed(Scalar::i32),
          .depth = zeroed(Scalar::i32),
          .returns = zeroed(Scalar::i32, kMostFrames + 1),
          .has_overflowed = zeroed(Scalar::u1)};
    reach(call.imm);
    for (auto& entry : m_.frames) {
      entry.second.cells = zeroed(entry.first, entry.second.width * kMostFrames);
    }
    assign(function(call.imm).body.params, map(call.args));
    b.set(m_.next, b.i32(m_.callees.at(call.imm).entry));

    b.open();
    for (const auto& [number, callee] : m_.callees) emit_function(function(number), callee);
    b.while_({}, b.close({b.ne(b.get(m_.next), b.i32(kDone))}));
    b.when(b.get(m_.has_overflowed), [&] { b.report(too_deep(call), {}); }, Unlikely);
    bind(call.results, read(m_.callees.at(call.imm).results));
  }

  const Function& function(std::int64_t number) const {
    return old.functions[static_cast<std::size_t>(number)];
  }

  Message too_deep(const Inst& call) const {
    return {.is_failure = true,
            .pieces = {{strf("this call of '{}' ", function(call.imm).name)}, {full_stack_text()}},
            .where = old.where(call)};
  }

  /// Sets the first cell. A variable lasts from one iteration to the next only if it is also used
  /// outside the loop.
  Value zeroed(Type type, std::int64_t cells = 1) {
    const Value variable = b.variable(type, cells);
    b.set(variable, b.i32(0), b.integer(type, 0));
    return variable;
  }

  /// Makes the variables of a function and of all that it calls, and sizes the frames.
  void reach(std::int64_t number) {
    if (!m_.callees.try_emplace(number, Callee{++m_.labels, {}}).second) return;
    for (const Type type : function(number).results) {
      m_.callees[number].results.push_back(zeroed(type));
    }
    const auto house = [&](Value v) {
      if (cuts_.may_outlive_stretch(v)) m_.homes[v] = zeroed(old.type(v));
    };
    const Block& body = function(number).body;
    std::ranges::for_each(body.params, house);
    ValueSet variables;
    for_each_use(old, body, [&](Value v) {
      if (old[v].op != Op::var || !variables.insert(v).second) return;
      bind(v, zeroed(old.type(v), old[v].imm));
    });
    walk(old, body, [&](Value v, const Inst& inst) {
      house(v);
      std::ranges::for_each(inst.results, house);
      for (const Block& region : inst.regions) std::ranges::for_each(region.params, house);
      if (inst.op != Op::call) return;
      std::map<Scalar, std::int64_t> widths;
      for (const Value kept : cuts_.needed_after(v)) {
        std::int64_t& widest = m_.frames[old.type(kept).scalar].width;
        widest = std::max(widest, widths[old.type(kept).scalar] += cells_of(kept));
      }
      reach(inst.imm);
    });
  }

  std::int64_t cells_of(Value kept) const { return old[kept].op == Op::var ? old[kept].imm : 1; }

  Values read(const Values& variables) {
    Values values;
    for (const Value variable : variables) values.push_back(b.get(variable));
    return values;
  }

  void assign(ValueSpan targets, const Values& values) {
    for (std::size_t k = 0; k < targets.size(); ++k) b.set(m_.homes.at(targets[k]), values[k]);
  }

  void fetch(Value v) {
    const auto home = m_.homes.find(v);
    if (home != m_.homes.end() && m_.at_hand.insert(v).second) bind(v, b.get(home->second));
  }

  Values fetched(ValueSpan values) {
    for (const Value v : values) fetch(v);
    return map(values);
  }

  Value fetched(Value v) { return fetched(ValueSpan(&v, 1))[0]; }

  // Stretches follow one another as the source does, so only a jump backwards costs an iteration.

  void begin_stretch(Label label) {
    m_.stretch_runs = b.eq(b.get(m_.next), b.i32(label));
    m_.at_hand.clear();
    b.open();
  }

  void end_stretch(Value next) {
    b.set(m_.next, next);
    Block stretch = b.close();
    b.if_(m_.stretch_runs, std::move(stretch), Block{});
  }

  void branch(Value condition, Label if_true, Label if_false) {
    end_stretch(b.select(condition, b.i32(if_true), b.i32(if_false)));
  }

  void emit_function(const Function& source, const Callee& callee) {
    begin_stretch(callee.entry);
    const Values results = emit_block(source.body);
    for (std::size_t k = 0; k < results.size(); ++k) b.set(callee.results[k], results[k]);
    end_stretch(b.get(m_.returns, b.get(m_.depth)));
  }

  /// Returns its yields.
  Values emit_block(const Block& block) {
    for (const Value v : block.body) {
      const Inst& inst = old[v];
      const std::uint32_t outer = std::exchange(b.location, inst.location);
      if (!cuts_.is_cut(v)) {
        emit_whole(v);
      } else if (inst.op == Op::call) {
        emit_call(v);
      } else if (inst.op == Op::if_) {
        emit_if(inst);
      } else {
        emit_loop(inst);
      }
      b.location = outer;
    }
    return fetched(block.yields);
  }

  void emit_whole(Value v) {
    for_each_use(old, Block{{}, {v}, {}}, [&](Value used) { fetch(used); });
    copy(v);
    const Values made = m_.homes.contains(v) ? Values{v} : old[v].results;
    assign(made, map(made));
    m_.at_hand.insert(made.begin(), made.end());
  }

  void emit_if(const Inst& inst) {
    const Label first = ++m_.labels;
    const Label second = ++m_.labels;
    const Label after = ++m_.labels;
    branch(fetched(If{inst}.condition()), first, second);
    for (const bool holds : {true, false}) {
      begin_stretch(holds ? first : second);
      assign(inst.results, emit_block(If{inst}.arm(holds)));
      end_stretch(b.i32(after));
    }
    begin_stretch(after);
  }

  void emit_loop(const Inst& inst) {
    const Label head = ++m_.labels;
    const Label after = ++m_.labels;
    const auto carry = [&](const Values& values) {
      assign(Loop{inst}.carried(), values);
      assign(inst.results, values);
    };
    carry(fetched(Loop{inst}.initial()));
    Value enters = b.boolean(true);
    if (inst.op == Op::for_) {
      const Value begin = fetched(For{inst}.begin());
      assign(CountedLoop{inst}.indices(), {begin});
      enters = b.lt(begin, fetched(For{inst}.end()));
    }
    branch(enters, head, after);

    begin_stretch(head);
    const Values yields = emit_block(inst.body());
    Value goes_on = yields[0];
    if (inst.op == Op::for_) {
      const Value index = fetched(For{inst}.index());
      const Value step = fetched(For{inst}.step());
      const Scalar bits = integer_type(bit_width(b.type(index).scalar), false);
      const Value remaining = b.cast(bits, b.sub(fetched(For{inst}.end()), index));
      goes_on = b.bit_and(goes_on, b.lt(b.cast(bits, step), remaining));
      assign(CountedLoop{inst}.indices(), {b.add(index, step)});
    }
    carry({yields.begin() + 1, yields.end()});
    branch(goes_on, head, after);
    begin_stretch(after);
  }

  /// Calls `move(variable, cell, frames, place)` for each scalar that a call must keep.
  void for_each_kept(Value call, Value depth,
                     const std::function<void(Value, Value, Value, Value)>& move) {
    std::map<Scalar, std::int64_t> taken;
    for (const Value kept : cuts_.needed_after(call)) {
      const Frames& frames = m_.frames.at(old.type(kept).scalar);
      const Value variable = old[kept].op == Op::var ? map(kept) : m_.homes.at(kept);
      const Value row = b.mul(depth, b.i32(frames.width));
      for (std::int64_t cell = 0; cell < cells_of(kept); ++cell) {
        move(variable, b.i32(cell), frames.cells,
             b.add(row, b.i32(taken[old.type(kept).scalar]++)));
      }
    }
  }

  void emit_call(Value v) {
    const Inst& call = old[v];
    const Callee& callee = m_.callees.at(call.imm);
    const Label back = ++m_.labels;
    const Values arguments = fetched(call.args);
    const Value depth = b.get(m_.depth);
    for_each_kept(v, depth, [&](Value variable, Value cell, Value frames, Value place) {
      b.set(frames, place, b.get(variable, cell));
    });
    assign(function(call.imm).body.params, arguments);
    const Value deeper = b.add(depth, b.i32(1));
    const Value overflows = b.eq(deeper, b.i32(kMostFrames));
    b.set(m_.depth, deeper);
    b.set(m_.returns, deeper, b.i32(back));
    b.set(m_.has_overflowed, overflows);
    branch(overflows, kDone, callee.entry);

    begin_stretch(back);
    const Value own_depth = b.sub(b.get(m_.depth), b.i32(1));
    b.set(m_.depth, own_depth);
    for_each_kept(v, own_depth, [&](Value variable, Value cell, Value frames, Value place) {
      b.set(variable, cell, b.get(frames, place));
    });
    assign(call.results, read(callee.results));
  }

  Cuts cuts_;
  Machine m_;
};

}  // namespace

void unwind_recursion(Kernel& kernel) {
  if (kernel.functions.empty()) return;
  kernel = Unwinder(kernel).run();
  kernel.functions.clear();
  promote_variables(kernel);
  simplify(kernel);
}

bool reports_full_stack(const Kernel& kernel, const Inst& inst) {
  if (inst.op != Op::fail) return false;
  const auto& pieces = kernel.messages[static_cast<std::size_t>(inst.imm)].pieces;
  return !pieces.empty() && pieces.back().text == full_stack_text();
}

}  // namespace ly::passes
