#include "autodiff/prepare.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "analysis/positions.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "math/math.h"
#include "passes/passes.h"

namespace ly::autodiff {
namespace {

using namespace ir;

class Stopper : public Rewriter {
 public:
  Stopper(const Kernel& kernel, const std::vector<GradientStop>& stops)
      : Rewriter(kernel), stops_(stops) {}

 private:
  Values rewrite_body(const Block& block) override {
    const std::size_t outer = stopped_.size();
    for (const GradientStop& stop : stops_) {
      if (std::ranges::count(block.body, stop.marker) != 0) stopped_.push_back(stop.array);
    }
    Values yields = Rewriter::rewrite_body(block);
    stopped_.resize(outer);
    return yields;
  }

  void rewrite(Value v) override {
    copy(v);
    const Inst& inst = old[v];
    if (inst.op == Op::load && is_float(inst.type.scalar) &&
        std::ranges::count(stopped_, inst.imm) != 0) {
      bind(v, without_gradient(b, map(v)));
    }
  }

  const std::vector<GradientStop>& stops_;
  std::vector<std::int64_t> stopped_;
};

/// A longer variable stays in memory, since a chain of selects is as long as it is.
constexpr std::int64_t kLongestSelected = 16;

/// Makes variables fit for promotion. A run-time index becomes a chain of selects, and a parallel
/// loop changes a copy of its own in place of a variable that it shares.
class Localizer : public Rewriter {
 public:
  explicit Localizer(const Kernel& kernel) : Rewriter(kernel), positions_(kernel) {}

 private:
  void copy_variable(Value to, Value from) {
    for (std::int64_t k = 0; k < out[to].imm; ++k) b.set(to, b.i32(k), b.get(from, b.i32(k)));
  }

  void rewrite_parallel(Value v) {
    walk(old, old[v].body(), [&](Value, const Inst& inst) {
      if (!is_variable_access(inst) || inst.op == Op::get) return;
      const Value var = VariableAccess{inst}.variable();
      if (!positions_.is_inside(var, v)) shared_[var] = map(var);
    });
    for (const auto& [var, outer] : shared_) {
      bind(var, b.variable(old.type(var), old[var].imm));
      copy_variable(map(var), outer);
    }
    copy(v);
    for (const auto& [var, outer] : std::exchange(shared_, {})) {
      copy_variable(outer, map(var));
      bind(var, outer);
    }
  }

  Value value_after(const Inst& write, Value before) {
    const Value operand = VariableAccess{write}.value();
    if (write.op == Op::set) return operand;
    return b.emit({.op = op_of(write.combine),
                   .type = write.type,
                   .flags = write.flags,
                   .args = {before, operand}});
  }

  void open_update(Value v) {
    const Inst update = mapped(v);
    const VariableAccess access{update};
    bind(v, b.get(access.variable(), access.index()));
    b.set(access.variable(), access.index(), value_after(update, map(v)));
  }

  void select_cell(Value v) {
    const Inst access = mapped(v);
    const Value var = VariableAccess{access}.variable();
    const std::int64_t last = out[var].imm - 1;
    const Value index =
        b.min(b.cast(Scalar::u32, VariableAccess{access}.index()), b.integer(Scalar::u32, last));
    const auto is_cell = [&](std::int64_t k) { return b.eq(index, b.integer(Scalar::u32, k)); };

    Value before = b.get(var, b.i32(last));
    for (std::int64_t k = 0; k < last; ++k) {
      before = b.select(is_cell(k), b.get(var, b.i32(k)), before);
    }
    bind(v, before);
    if (access.op == Op::get) return;
    const Value after = value_after(access, before);
    for (std::int64_t k = 0; k <= last; ++k) {
      b.set(var, b.i32(k), b.select(is_cell(k), after, b.get(var, b.i32(k))));
    }
  }

  void rewrite(Value v) override {
    const Inst& inst = old[v];
    if (inst.op == Op::parallel) {
      rewrite_parallel(v);
    } else if (!is_variable_access(inst) || shared_.contains(VariableAccess{inst}.variable())) {
      copy(v);
    } else if (!old.integer(VariableAccess{inst}.index()) &&
               old[VariableAccess{inst}.variable()].imm <= kLongestSelected) {
      select_cell(v);
    } else if (inst.op == Op::update) {
      open_update(v);
    } else {
      copy(v);
    }
  }

  analysis::Positions positions_;
  std::map<Value, Value> shared_;  // By the open parallel loop, each with what it is outside.
};

}  // namespace

void prepare(Kernel& kernel, const std::vector<GradientStop>& stops) {
  if (!stops.empty()) kernel = Stopper(kernel, stops).run();
  passes::lower_exits(kernel);
  passes::inline_functions(kernel);
  math::expand_random(kernel);
  passes::promote_variables(kernel);
  passes::simplify(kernel);
}

void prepare_reverse(Kernel& kernel) {
  passes::unroll_loops(kernel);
  passes::promote_variables(kernel);
  if (std::ranges::any_of(kernel.insts, is_variable_access)) {
    kernel = Localizer(kernel).run();
    passes::promote_variables(kernel);
  }
  passes::remove_dead_code(kernel);
}

void drop_known_reads(Kernel& kernel) {
  passes::ignore_indivisibility(kernel);
  passes::forward_memory(kernel);
  passes::remove_dead_code(kernel);
}

}  // namespace ly::autodiff
