#include "passes/work/hindrances.h"

#include <algorithm>
#include <cstdlib>

#include "analysis/cost.h"
#include "analysis/indices.h"
#include "ir/views.h"

namespace ly::passes {
namespace {

using namespace ir;
using analysis::Polynomial;

/// A shorter stride still uses much of each cache line.
constexpr std::int64_t kLeastStrideBytes = 32;
constexpr int kDeepestOffset = 12;

template <class T>
void add_once(std::vector<T>& list, const T& entry) {
  if (std::ranges::find(list, entry) == list.end()) list.push_back(entry);
}

class StrideFinder {
 public:
  explicit StrideFinder(const Kernel& kernel) : k_(kernel), indices_(kernel) {}

  std::vector<Stride> run(const Inst& task) {
    walk(k_, task.body(), [&](Value, const Inst& inst) { has_lanes_ |= inst.type.is_vector(); });
    visit(task.body(), {});
    return found_;
  }

 private:
  void visit(const Block& block, Value index) {
    const bool is_innermost = !holds_loop(block);
    for (const Value v : block.body) {
      const Inst& inst = k_[v];
      if (is_array_access(inst)) {
        if (const auto step = step_of(inst, is_innermost ? index : Value{})) add(inst, *step);
      }
      for (const Block& region : analysis::usual_regions(inst)) {
        visit(region, inst.op == Op::for_ ? For{inst}.index() : index);
      }
    }
  }

  bool holds_loop(const Block& block) const {
    return std::ranges::any_of(block.body, [&](Value v) { return is_serial_loop(k_[v]); });
  }

  /// In elements, and 0 if only a launch knows. Nothing if the access has no regular step.
  std::optional<std::int64_t> step_of(const Inst& inst, Value index) {
    const OffsetAccess access{inst};
    if (inst.op == Op::vread || inst.op == Op::vwrite) {
      const std::int64_t step = k_.integer(access.stride()).value_or(0);
      return step != 0 ? std::optional(step) : std::nullopt;
    }
    if (inst.op == Op::gather || inst.op == Op::scatter) {
      return is_evenly_spaced(access.offset(), 0) ? std::optional(0) : std::nullopt;
    }
    if (has_lanes_ || !index) return std::nullopt;
    std::optional<std::int64_t> step;
    for (const auto& [factors, coefficient] : indices_.polynomial(access.offset()).terms()) {
      if (std::ranges::find(factors, index) == factors.end()) continue;
      if (factors.size() > 1) return 0;
      step = coefficient;
    }
    return step;
  }

  bool is_evenly_spaced(Value vector, int depth) const {
    const Inst& inst = k_[vector];
    switch (inst.op) {
      case Op::constant:
      case Op::splat:
      case Op::iota: return true;
      case Op::add:
      case Op::sub:
      case Op::mul:
      case Op::cast:
        return depth < kDeepestOffset &&
               std::ranges::all_of(
                   inst.args, [&](Value arg) { return is_evenly_spaced(arg, depth + 1); });
      default: return false;
    }
  }

  void add(const Inst& inst, std::int64_t step) {
    const Array& array = k_.array_of(inst);
    step = std::abs(step);
    const std::int64_t bytes = step * byte_size(array.element);
    const auto used = static_cast<std::int64_t>(OffsetAccess{inst}.count());
    if (array.slot == kScratchSlot || (step != 0 && (bytes < kLeastStrideBytes || 2 * used > step)))
      return;
    const auto axis = std::ranges::find_if(array.axes, [&](const Axis& each) {
      const Quantity& stride = each.digits.back().stride;
      return step == 0 ? !stride.is_known() : stride.is_known() && stride.value == step;
    });
    add_once(found_,
             {inst.location, static_cast<std::size_t>(inst.imm), has(inst.op, Writes), bytes,
              axis == array.axes.end() ? -1 : static_cast<int>(axis - array.axes.begin())});
  }

  const Kernel& k_;
  analysis::IndexAnalysis indices_;
  bool has_lanes_ = false;
  std::vector<Stride> found_;
};

bool is_stencil(const Kernel& kernel, const Inst& loop) {
  analysis::IndexAnalysis indices(kernel);
  const Polynomial row(CountedLoop{loop}.index(0));
  bool holds = true;
  walk(kernel, loop.body(), [&](Value, const Inst& inst) {
    holds &= inst.op != Op::print && inst.op != Op::call;
    if (!is_array_access(inst)) return;
    const Array& array = kernel.array_of(inst);
    if (std::ssize(array.axes) == array.element_axes || array.slot == kScratchSlot) {
      holds &= !has(inst.op, Writes);
    } else {
      holds &= (indices.polynomial(ElementAccess{inst}.index(0)) - row).constant().has_value();
    }
  });
  return holds;
}

}  // namespace

std::vector<Stride> find_strides(const Kernel& kernel, const Inst& task) {
  return StrideFinder(kernel).run(task);
}

std::vector<Widening> find_widenings(const Kernel& kernel) {
  ValueMap<std::optional<Widening>> causes(kernel);  // Of the values and variables that are f64.
  const auto cause_of = [&](Value v, const Inst& use) -> std::optional<Widening> {
    if (kernel.type(v).scalar != Scalar::f64) return std::nullopt;
    if (kernel[v].op != Op::constant && kernel[v].op != Op::arg) return causes[v];
    return Widening{.cause = use.location, .literal = kernel.real(v)};
  };
  const auto is_widened = [&](Value v) {
    return kernel[v].op == Op::cast && kernel.type(v).scalar == Scalar::f64 &&
           kernel.type(Unary{kernel[v]}.operand()).scalar == Scalar::f32;
  };
  std::vector<Widening> found;
  walk(kernel, [&](Value v, const Inst& inst) {
    if (!has(inst.op, Pure) && !is_variable_access(inst)) return;
    std::optional<Widening> cause;
    for (const Value arg : inst.args) {
      if (!cause) cause = cause_of(arg, inst);
    }
    if (!cause) return;
    causes[inst.op == Op::set ? VariableAccess{inst}.variable() : v] = cause;
    cause->location = inst.location;
    if (std::ranges::any_of(inst.args, is_widened)) add_once(found, *cause);
  });
  return found;
}

bool is_made_of_stencils(const Kernel& kernel) {
  if (!kernel.results.empty() || !kernel.levels.empty()) return false;
  bool has_loop = false;
  for (const Value v : kernel.body.body) {
    const Inst& inst = kernel[v];
    const bool is_loop = inst.op == Op::parallel;
    if (is_loop ? !is_stencil(kernel, inst) : !has(inst.op, Pure) && inst.op != Op::load)
      return false;
    has_loop |= is_loop;
  }
  return has_loop;
}

}  // namespace ly::passes
