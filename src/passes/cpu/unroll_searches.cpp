#include "passes/cpu/unroll_searches.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "analysis/cost.h"
#include "analysis/positions.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

constexpr std::int64_t kMostCells = 32;
constexpr std::int64_t kLargestStep = 96;  // The body of a loop that sorts or searches.
/// How many instructions the kernel may gain: before they are simplified, and after.
constexpr std::size_t kRawBudget = 16000;
constexpr std::int64_t kBudget = 4000;

bool has_run_time_index(const Kernel& k, const Inst& inst) {
  return is_variable_access(inst) && !k.integer(VariableAccess{inst}.index());
}

/// The small arrays whose elements are compared in a loop that does little else.
std::set<Value> searched_arrays(const Kernel& k) {
  std::set<Value> arrays;
  walk(k, [&](Value, const Inst& loop) {
    if (!is_serial_loop(loop) || analysis::code_size(k, loop.body()) > kLargestStep) return;
    std::set<Value> compared;
    bool is_light = true;
    walk(k, loop.body(), [&](Value, const Inst& inst) {
      is_light &= !is_array_access(inst) && !has(inst.op, Library) && inst.op != Op::call;
      if (info(inst.op).signature != Signature::compare && !is_extremum(combine_of(inst.op)))
        return;
      for (Value v : inst.args) {
        if (k[v].op == Op::select) v = Select{k[v]}.if_true();  // An index out of range gives 0.
        if (has_run_time_index(k, k[v])) compared.insert(VariableAccess{k[v]}.variable());
      }
    });
    for (const Value array : compared) {
      if (is_light && k[array].imm <= kMostCells) arrays.insert(array);
    }
  });
  return arrays;
}

/// Finds the loops that step through some arrays, by following their indices backwards.
class Stepping {
 public:
  Stepping(const Kernel& kernel, const std::set<Value>& arrays) : k_(kernel), owners_(kernel) {
    Values indices;
    const auto reaches_array = [&](const Inst& inst) {
      return has_run_time_index(k_, inst) && arrays.contains(VariableAccess{inst}.variable());
    };
    walk(k_, [&](Value v, const Inst& inst) {
      if (reaches_array(inst)) indices.push_back(VariableAccess{inst}.index());
      for (const Value result : inst.results) owners_[result] = v;
      if (!is_serial_loop(inst)) return;
      for (const Value param : inst.body().params) owners_[param] = v;
      walk(k_, inst.body(), [&](Value, const Inst& inner) {
        if (reaches_array(inner)) around_accesses_.insert(v);
      });
    });
    while (!indices.empty()) {
      const Value v = indices.back();
      indices.pop_back();
      if (!seen_.insert(v).second) continue;
      const Values more = sources_of(v);
      indices.insert(indices.end(), more.begin(), more.end());
    }
  }

  std::set<Value> loops;

 private:
  Values sources_of(Value v) {
    if (!owners_[v]) return has(k_[v].op, Pure) ? k_[v].args : Values{};
    const Inst& owner = k_[owners_[v]];
    auto position = static_cast<std::size_t>(k_[v].imm);
    if (owner.op == Op::if_) {
      return {If{owner}.then().yields[position], If{owner}.otherwise().yields[position]};
    }
    if (!around_accesses_.contains(owners_[v])) return {};
    const Loop loop{owner};
    if (k_[v].op == Op::param) {
      if (owner.op == Op::while_ || position == 0) loops.insert(owners_[v]);
      if (owner.op == Op::for_ && position-- == 0) return to_values(loop.bounds());
    }
    return {loop.initial()[position], loop.next()[position]};
  }

  const Kernel& k_;
  ValueMap<Value> owners_;  // Of results, and of the parameters of serial loops.
  std::set<Value> around_accesses_;
  std::set<Value> seen_;
};

/// Adds the conditions whose outcome follows from that of `condition`.
void deduce(const Kernel& k, const std::map<Value, Value>& branches, Value condition, bool holds,
            std::map<Value, bool>& known) {
  if (!known.emplace(condition, holds).second) return;
  const Inst& inst = k[condition];
  if (inst.op == Op::bit_not) deduce(k, branches, Unary{inst}.operand(), !holds, known);
  if (inst.op == (holds ? Op::bit_and : Op::bit_or)) {
    for (const Value arg : inst.args) deduce(k, branches, arg, holds, known);
  }
  if (!branches.contains(condition)) return;
  const If branch{k[branches.at(condition)]};
  const auto position = static_cast<std::size_t>(inst.imm);
  for (const bool arm : {true, false}) {
    if (!k.is_integer(branch.arm(!arm).yields[position], holds ? 0 : 1)) continue;
    deduce(k, branches, branch.condition(), arm, known);
    deduce(k, branches, branch.arm(arm).yields[position], holds, known);
  }
}

class Unroller : public Rewriter {
 public:
  Unroller(const Kernel& kernel, const std::set<Value>& arrays)
      : Rewriter(kernel), arrays_(arrays), loops_(Stepping(kernel, arrays).loops) {
    walk(old, [&](Value v, const Inst& inst) {
      if (inst.op != Op::if_) return;
      for (const Value result : inst.results) branches_[result] = v;
    });
  }

  /// Some loop has no small bound. The new kernel is then of no use.
  bool has_failed = false;

 private:
  // Loops.

  /// The constant that a value of the iteration just emitted is, given `known`; or nothing.
  Value constant_if(const std::map<Value, bool>& known, Value v) {
    if (out.integer(map(v))) return map(v);
    const auto branch = branches_.find(v);
    if (branch == branches_.end() && old[v].op != Op::select) return {};
    const Value condition = branch != branches_.end() ? If{old[branch->second]}.condition()
                                                      : Select{old[v]}.condition();
    const auto outcome = known.find(condition);
    if (outcome == known.end() || out.integer(map(condition))) return {};
    if (branch == branches_.end()) {
      return constant_if(known,
                         outcome->second ? Select{old[v]}.if_true() : Select{old[v]}.if_false());
    }
    const Block& arm = If{old[branch->second]}.arm(outcome->second);
    return constant_if(known, arm.yields[static_cast<std::size_t>(old[v].imm)]);
  }

  // Each iteration runs if all before it went on. It may then take a counter as a constant,
  // whatever the loop would have given had it ended.
  void unroll(const Inst& inst) {
    const Loop loop{inst};
    const bool is_counted = inst.op == Op::for_;
    const auto trips = analysis::trip_count(out, {.op = inst.op, .args = map(inst.args)});
    has_failed |= is_counted && trips.value_or(kMostCells + 1) > kMostCells;
    std::map<Value, bool> known;
    deduce(old, branches_, loop.continues(), true, known);

    Values state = map(loop.initial());
    Values counters(state.size());
    Value goes_on = b.boolean(true);
    for (std::int64_t trip = 0; trip != trips && !out.is_integer(goes_on, 0); ++trip) {
      const auto is_constant = [](Value v) { return static_cast<bool>(v); };
      has_failed |= trip > kMostCells || out.insts.size() > old.insts.size() + kRawBudget ||
                    (!is_counted && trip > 0 && std::ranges::none_of(counters, is_constant));
      if (has_failed) break;
      const auto run = [&] {
        if (is_counted) {
          const Value steps = b.integer(old.type(For{inst}.index()), trip);
          bind(For{inst}.index(),
               b.add(map(For{inst}.begin()), b.mul(steps, map(For{inst}.step()))));
        }
        for (std::size_t k = 0; k < state.size(); ++k) {
          bind(loop.carried()[k], counters[k] ? counters[k] : state[k]);
        }
        const Values yields = rewrite_body(inst.body());
        for (std::size_t k = 0; k < state.size(); ++k)
          counters[k] = constant_if(known, loop.next()[k]);
        return yields;
      };
      Values ended = state;
      ended.insert(ended.begin(), b.boolean(false));
      const Values next = out.integer(goes_on) ? run() : b.if_(goes_on, run, [&] { return ended; });
      goes_on = out.is_integer(map(loop.continues()), 0) ? b.boolean(false) : next[0];
      state.assign(next.begin() + 1, next.end());
    }
    bind(inst.results, state);
  }

  // Accesses. An index beyond the array stands for its last element.

  Value reaches(Value array, Value index, std::int64_t cell) {
    if (cell + 1 < out[array].imm) return b.eq(index, b.i32(cell));
    return b.bit_or(b.le(b.i32(cell), index), b.lt(index, b.i32(0)));
  }

  // The index of the least element so far is a choice between indices that were read before.
  Value read(Value array, Value index) {
    if (out.integer(index)) return b.get(array, index);
    const auto is_at_hand = [&](Value v) { return out.integer(v) || seen_.contains({array, v}); };
    if (is_at_hand(index)) return seen_.at({array, index});
    Value value;
    if (out[index].op == Op::select && is_at_hand(Select{out[index]}.if_true()) &&
        is_at_hand(Select{out[index]}.if_false())) {
      const Select choice{out[index]};
      const Value first = read(array, choice.if_true());
      value = b.select(choice.condition(), first, read(array, choice.if_false()));
    } else {
      value = b.get(array, b.i32(out[array].imm - 1));
      for (std::int64_t cell = 0; cell + 1 < out[array].imm; ++cell) {
        const Value is_reached = reaches(array, index, cell);
        value = b.select(is_reached, b.get(array, b.i32(cell)), value);
      }
    }
    return seen_[{array, index}] = value;
  }

  void write(Value array, Value index, Value value) {
    seen_.clear();
    ++writes_;
    if (out.integer(index)) return b.set(array, index, value);
    for (std::int64_t cell = 0; cell < out[array].imm; ++cell) {
      const Value is_reached = reaches(array, index, cell);
      b.set(array, b.i32(cell), b.select(is_reached, value, b.get(array, b.i32(cell))));
    }
  }

  void rewrite_access(Value v) {
    Inst inst = mapped(v);
    const VariableAccess access{inst};
    if (inst.op == Op::set) return write(access.variable(), access.index(), access.value());
    bind(v, read(access.variable(), access.index()));
    if (inst.op == Op::get) return;
    write(access.variable(), access.index(),
          b.emit({.op = op_of(inst.combine),
                  .type = inst.type,
                  .flags = inst.flags,
                  .args = {map(v), access.value()}}));
  }

  /// What is read in a region is not seen after it.
  Values rewrite_body(const Block& block) override {
    if (b.depth() == depth_) return Rewriter::rewrite_body(block);
    const std::size_t around = std::exchange(depth_, b.depth());
    const std::size_t writes = writes_;
    Seen before = seen_;
    Values yields = Rewriter::rewrite_body(block);
    seen_ = writes == writes_ ? std::move(before) : Seen{};
    depth_ = around;
    return yields;
  }

  void rewrite(Value v) override {
    const Inst& inst = old[v];
    if (loops_.contains(v)) return unroll(inst);
    if (is_variable_access(inst) && arrays_.contains(VariableAccess{inst}.variable())) {
      return rewrite_access(v);
    }
    if (!inst.regions.empty() && inst.op != Op::if_) seen_.clear();
    copy(v);
  }

  using Seen = std::map<std::pair<Value, Value>, Value>;  // By array and index.

  const std::set<Value>& arrays_;
  const std::set<Value> loops_;
  std::map<Value, Value> branches_;  // By result.
  Seen seen_;
  std::size_t writes_ = 0;
  std::size_t depth_ = 0;
};

std::int64_t size_of(const Kernel& kernel) {
  std::int64_t size = analysis::code_size(kernel, kernel.body);
  for (const Function& function : kernel.functions)
    size += analysis::code_size(kernel, function.body);
  return size;
}

}  // namespace

void unroll_searches(Kernel& kernel) {
  const auto is_indexed = [&](const Inst& inst) { return has_run_time_index(kernel, inst); };
  if (std::ranges::none_of(kernel.insts, is_indexed)) return;
  std::set<Value> arrays = searched_arrays(kernel);
  if (arrays.empty()) return;
  // One that the iterations of a parallel loop share is bound for memory.
  const analysis::Positions positions(kernel);
  walk(kernel, kernel.body, [&](Value v, const Inst& inst) {
    if (inst.op != Op::parallel) return;
    std::erase_if(arrays, [&](Value array) {
      return positions[v].overlaps(positions[array]) && !positions.is_inside(array, v);
    });
  });
  if (arrays.empty()) return;
  Unroller unroller(kernel, arrays);
  Kernel unrolled = unroller.run();
  if (unroller.has_failed) return;
  promote_variables(unrolled);
  fold_ranges(unrolled);
  simplify(unrolled);
  if (size_of(unrolled) <= size_of(kernel) + kBudget) kernel = std::move(unrolled);
}

}  // namespace ly::passes
