#include "autodiff/hazards.h"

#include <algorithm>
#include <utility>

#include "ir/views.h"
#include "passes/sparse/lowering.h"

namespace ly::autodiff {

using namespace ir;
using analysis::Polynomial;

int top_level(const Kernel& kernel, const Array& array) {
  int level =
      array.words < 0 ? array.level : kernel.arrays[static_cast<std::size_t>(array.words)].level;
  int top = -1;
  while (level >= 0) {
    top = std::exchange(level, kernel.levels[static_cast<std::size_t>(level)].parent);
  }
  return top;
}

Hazards::Hazards(const Dataflow& flow) : flow_(flow), k_(flow.kernel), facts_(flow.kernel) {
  walk(k_, k_.body, [&](Value v, const Inst& inst) {
    if (inst.op == Op::call || (is_array_access(inst) && has(inst.op, Writes)))
      writes_.push_back(v);
  });
}

analysis::Dependence Hazards::dependence(Value loop, Value first, Value second) {
  using Kind = analysis::Dependence::Kind;
  if (!flow_.effects.may_alias(k_[first].imm, k_[second].imm)) return {Kind::never, {}, false};
  if (k_[loop].args.empty()) return {Kind::same_iteration, {}, false};
  if (k_.array_of(k_[first]).alias_group >= 0) return {};
  std::unique_ptr<analysis::LoopSummary>& summary = summaries_[loop];
  if (!summary) summary = std::make_unique<analysis::LoopSummary>(facts_, loop);
  const auto site = [&](Value v) -> const analysis::Site& {
    return *std::ranges::find(summary->accesses, v, &analysis::Site::value);
  };
  return analysis::dependence(*summary, site(first), site(second));
}

Values Hazards::writers_of(std::int64_t array) const {
  Values writers = writes_;
  std::erase_if(writers, [&](Value v) {
    return k_[v].op == Op::call
               ? !flow_.effects.overlaps(flow_.effects.of_callee(k_[v]).writes, array)
               : !flow_.effects.may_alias(k_[v].imm, array);
  });
  return writers;
}

// Whether a later iteration, or in a parallel loop any other, may write what this one read.
bool Hazards::is_carried_by(Value loop, Value write, Value read) {
  const Value counter = k_[loop].op == Op::for_ ? For{k_[loop]}.index() : Value{};
  for (std::size_t axis = 0; axis < ElementAccess{k_[read]}.indices().size(); ++axis) {
    const Polynomial index = facts_.indices.polynomial(ElementAccess{k_[read]}.index(axis));
    const auto gap =
        (facts_.indices.polynomial(ElementAccess{k_[write]}.index(axis)) - index).constant();
    bool is_affine = gap.has_value();
    std::int64_t stride = 0;
    for (const auto& [factors, coefficient] : index.terms()) {
      if (factors == Values{counter}) {
        stride = coefficient;
      } else {
        is_affine &= std::ranges::none_of(
            factors, [&](Value factor) { return flow_.positions.is_inside(factor, loop); });
      }
    }
    // A write that runs ahead of the read, as that of the next frame does, is never behind it.
    if (is_affine && (stride == 0 ? *gap != 0 : *gap == 0 || (*gap > 0) == (stride > 0))) {
      return false;
    }
  }
  return k_[loop].op == Op::while_ || !stays_in_iteration(dependence(loop, read, write));
}

bool Hazards::may_overwrite(Value write, Value read) {
  if (!flow_.may_follow(read, write)) return false;
  if (k_[write].op == Op::call || k_.array_of(k_[read]).alias_group >= 0) return true;
  for (const Value loop : flow_.loops_around(read)) {
    if (flow_.positions.is_inside(write, loop) && is_carried_by(loop, write, read)) return true;
  }
  const auto may_be_equal = [&](Value a, Value b) {
    const Polynomial first = facts_.indices.polynomial(a);
    return (first - facts_.indices.polynomial(b)).constant().value_or(0) == 0;
  };
  return flow_.positions[write].first > flow_.positions[read].first &&
         std::ranges::equal(ElementAccess{k_[read]}.indices(), ElementAccess{k_[write]}.indices(),
                            may_be_equal);
}

// A loop over active cells activates nothing by writing to the cell that it visits.
bool Hazards::may_activate(Value write) const {
  const Value loop = flow_.parallel_around(write);
  if (!loop || !visits_active_cells(k_, k_[loop])) return true;
  const CountedLoop cells{k_[loop]};
  const Array& visited = k_.array_of(k_[cells.end(0)]);
  const Array& target = k_.array_of(k_[write]);
  if (target.level != visited.level || target.role != Role::data ||
      target.axes.size() != cells.axes() + static_cast<std::size_t>(target.element_axes)) {
    return true;
  }
  for (std::size_t n = 0; n < cells.axes(); ++n) {
    const auto axis = static_cast<std::size_t>(*k_.integer(ActiveEnd{k_[cells.end(n)]}.axis()));
    if (ElementAccess{k_[write]}.index(axis) != cells.index(n) ||
        target.axes[axis].first != visited.axes[axis].first ||
        target.axes[axis].extent != visited.axes[axis].extent) {
      return true;
    }
  }
  return false;
}

bool Hazards::may_activate_after(Value v, const Array& array) const {
  const auto is_in_structure = [&](std::int64_t other) {
    return top_level(k_, k_.arrays[static_cast<std::size_t>(other)]) == top_level(k_, array);
  };
  return std::ranges::any_of(writes_, [&](Value write) {
    if (!flow_.may_follow(v, write)) return false;
    const Inst& inst = k_[write];
    return inst.op == Op::call
               ? std::ranges::any_of(flow_.effects.of_callee(inst).writes, is_in_structure)
               : is_in_structure(inst.imm) && may_activate(write);
  });
}

bool Hazards::may_change(Value access) {
  if (const auto known = changes_.find(access); known != changes_.end()) return known->second;
  const Array& array = k_.array_of(k_[access]);
  if (array.role != Role::data) return changes_[access] = may_activate_after(access, array);
  const int top = top_level(k_, array);
  const auto clears_it = [&](Value write) {
    return passes::sparse::deactivates(k_, k_[write]) &&
           top_level(k_, k_.array_of(k_[write])) == top && flow_.may_follow(access, write);
  };
  const auto overwrites_it = [&](Value write) { return may_overwrite(write, access); };
  return changes_[access] = (top >= 0 && std::ranges::any_of(writes_, clears_it)) ||
                            std::ranges::any_of(writers_of(k_[access].imm), overwrites_it);
}

}  // namespace ly::autodiff
