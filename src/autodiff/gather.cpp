#include "autodiff/gather.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "analysis/cost.h"
#include "autodiff/hazards.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/emit/polynomial_value.h"
#include "passes/passes.h"

namespace ly::autodiff {
namespace {

using namespace ir;
using analysis::Polynomial;
using Offset = std::vector<std::int64_t>;  // Along each axis of a nest.

constexpr std::size_t kMostOffsets = 128;
/// The machine instructions that it is worth to save one overlapping update.
constexpr std::int64_t kUpdateCost = 48;

/// A parallel loop, and the serial loops that are all of its body.
struct Nest {
  Values loops;
  Values indices, begins, ends;
};

/// The updates of one array at the indices of a nest, give or take constants.
struct Stencil {
  int array = 0;
  std::vector<int> axes;  // For each of the array's axes, that of the nest or -1.
  /// For each element that an iteration will own, its indices without those of the nest.
  std::vector<std::vector<Polynomial>> elements;
  std::map<Value, std::pair<std::size_t, Offset>> updates;
  std::set<Offset> offsets;
};

struct Plan {
  Nest nest;
  std::vector<Stencil> stencils;
};

class Finder {
 public:
  explicit Finder(const Kernel& kernel)
      : k_(kernel),
        flow_(kernel),
        hazards_(flow_),
        indices_(kernel),
        uses_(analysis::count_uses(kernel)) {}

  std::optional<Plan> plan_for(Value loop) {
    if (k_[loop].op != Op::parallel || k_[loop].args.empty() || visits_active_cells(k_, k_[loop])) {
      return std::nullopt;
    }
    Plan plan{nest_of(loop), {}};
    bool can_be_copied = true;
    Values accesses;
    walk(k_, k_[loop].body(), [&](Value v, const Inst& inst) {
      if (is_array_access(inst)) accesses.push_back(v);
      can_be_copied &= inst.op != Op::call && inst.op != Op::get &&
                       (!has(inst.op, Writes) || uses_[v] == 0) &&
                       (!is_array_access(inst) || k_.array_of(inst).level < 0);
    });
    if (!can_be_copied) return std::nullopt;
    for (const Value v : accesses) add_update(v, plan);
    std::erase_if(plan.stencils, [&](const Stencil& stencil) {
      const auto is_apart = [&](const auto& update) {
        return stands_apart(update.first, accesses);
      };
      return stencil.offsets.size() < 2 || stencil.offsets.size() > kMostOffsets ||
             !std::ranges::all_of(stencil.updates, is_apart);
    });
    const auto is_unchanged = [&](Value v) { return reads_old_value(v, plan.nest, accesses); };
    if (plan.stencils.empty() || !std::ranges::all_of(accesses, is_unchanged)) return std::nullopt;
    return plan;
  }

 private:
  Nest nest_of(Value parallel) const {
    Nest nest;
    for (Value loop = parallel; loop;) {
      const CountedLoop ranges{k_[loop]};
      nest.loops.push_back(loop);
      for (std::size_t axis = 0; axis < ranges.axes(); ++axis) {
        nest.indices.push_back(ranges.index(axis));
        nest.begins.push_back(ranges.begin(axis));
        nest.ends.push_back(ranges.end(axis));
      }
      Values others = k_[loop].body().body;
      std::erase_if(others, [&](Value v) { return has(k_[v].op, Pure) || k_[v].op == Op::load; });
      loop = others.size() == 1 && is_rectangular(k_[others[0]], parallel) ? others[0] : Value{};
    }
    return nest;
  }

  bool is_rectangular(const Inst& loop, Value parallel) const {
    return loop.op == Op::for_ && loop.results.empty() && k_.is_integer(For{loop}.step(), 1) &&
           k_.is_integer(For{loop}.continues(), 1) &&
           flow_.is_fixed_in(For{loop}.begin(), parallel) &&
           flow_.is_fixed_in(For{loop}.end(), parallel);
  }

  void add_update(Value v, Plan& plan) {
    const Inst& inst = k_[v];
    const Nest& nest = plan.nest;
    if (inst.op != Op::atomic || inst.combine != Combine::add ||
        flow_.loops_around(v) != nest.loops) {
      return;
    }
    std::vector<int> axes;
    std::vector<Polynomial> element;
    Offset offset(nest.indices.size());
    for (const Value index : ElementAccess{inst}.indices()) {
      Polynomial rest = indices_.polynomial(index);
      const auto moving = std::ranges::find_if(
          nest.indices, [&](Value each) { return rest.terms().contains({each}); });
      axes.push_back(
          moving == nest.indices.end() ? -1 : static_cast<int>(moving - nest.indices.begin()));
      if (axes.back() >= 0) {
        const std::int64_t shift = rest.terms().contains({}) ? rest.terms().at({}) : 0;
        offset[static_cast<std::size_t>(axes.back())] = shift;
        rest = rest - Polynomial(*moving) - Polynomial(shift);
      }
      for (const auto& term : rest.terms()) {
        const auto is_fixed = [&](Value factor) {
          return flow_.is_fixed_in(factor, nest.loops[0]);
        };
        if (!std::ranges::all_of(term.first, is_fixed)) return;
      }
      element.push_back(std::move(rest));
    }
    for (int axis = 0; axis < std::ssize(nest.indices); ++axis) {
      if (std::ranges::count(axes, axis) != 1) return;
    }
    auto stencil = std::ranges::find_if(plan.stencils, [&](const Stencil& each) {
      bool fits = each.array == inst.imm && each.axes == axes;
      for (std::size_t n = 0; fits && n < axes.size(); ++n) {
        fits = axes[n] < 0 || each.elements[0][n] == element[n];
      }
      return fits;
    });
    if (stencil == plan.stencils.end()) {
      stencil = plan.stencils.insert(stencil, {static_cast<int>(inst.imm), axes});
    }
    auto known = std::ranges::find(stencil->elements, element);
    if (known == stencil->elements.end()) known = stencil->elements.insert(known, element);
    stencil->updates[v] = {static_cast<std::size_t>(known - stencil->elements.begin()), offset};
    stencil->offsets.insert(offset);
  }

  /// Whether an update may run before the whole loop.
  bool stands_apart(Value update, const Values& accesses) {
    return std::ranges::all_of(accesses, [&](Value other) {
      return k_[other].combine == Combine::add ||
             hazards_.dependence(flow_.parallel_around(update), update, other).kind ==
                 analysis::Dependence::Kind::never;
    });
  }

  /// Whether a load gives what memory held before the loop.
  bool reads_old_value(Value load, const Nest& nest, const Values& accesses) {
    if (k_[load].op != Op::load) return true;
    return std::ranges::all_of(accesses, [&](Value write) {
      if (k_[write].op == Op::load) return true;
      for (const Value loop : flow_.loops_around(load)) {
        if (!flow_.positions.is_inside(write, loop)) break;
        const analysis::Dependence found = hazards_.dependence(loop, load, write);
        if (found.kind == analysis::Dependence::Kind::never) return true;
        if (!stays_in_iteration(found) || std::ranges::count(nest.loops, loop) == 0) return false;
      }
      return flow_.positions[write].first > flow_.positions[load].first;
    });
  }

  const Kernel& k_;
  Dataflow flow_;
  Hazards hazards_;
  analysis::IndexAnalysis indices_;
  ValueMap<std::uint32_t> uses_;
};

class Gatherer : public Rewriter {
 public:
  Gatherer(const Kernel& kernel, const Plan& plan)
      : Rewriter(kernel), positions_(kernel), plan_(plan), nest_(plan.nest) {}

 private:
  /// A value that is fixed in the nest, though it may be made there.
  Value before_nest(Value v) {
    if (positions_.is_inside(v, nest_.loops[0])) {
      for (const Value arg : old[v].args) before_nest(arg);
      copy(v);
    }
    return map(v);
  }

  Value value_of(const Polynomial& polynomial) {
    return passes::value_of(b, polynomial, [&](Value v) { return before_nest(v); });
  }

  /// The first index of an axis and its end, as i64.
  std::pair<Value, Value> limits_of(const Stencil& stencil, std::size_t number) {
    const Axis& axis = old.arrays[static_cast<std::size_t>(stencil.array)].axes[number];
    const bool is_long = axis.extent.is_known() || index_type(stencil, number) == Scalar::i64;
    const Value extent =
        b.cast(Scalar::i64, b.quantity(is_long ? Scalar::i64 : Scalar::i32, axis.extent));
    return {b.i64(axis.first), b.add(b.i64(axis.first), extent)};
  }

  Scalar index_type(const Stencil& stencil, std::size_t axis) const {
    return old.type(ElementAccess{old[stencil.updates.begin()->first]}.index(axis)).scalar;
  }

  /// The elements that some update reaches, and that exist.
  Values bounds_of(const Stencil& stencil) {
    Values bounds;
    for (std::size_t n = 0; n < nest_.indices.size(); ++n) {
      const auto [least, most] =
          std::ranges::minmax(stencil.offsets, {}, [&](const Offset& each) { return each[n]; });
      const auto axis = static_cast<std::size_t>(
          std::ranges::find(stencil.axes, static_cast<int>(n)) - stencil.axes.begin());
      const auto [first, end] = limits_of(stencil, axis);
      const Value shift = value_of(stencil.elements[0][axis]);
      const Scalar type = old.type(nest_.indices[n]).scalar;
      bounds.push_back(b.max(b.add(before_nest(nest_.begins[n]), b.integer(type, least[n])),
                             b.cast(type, b.sub(first, shift))));
      bounds.push_back(b.min(b.add(before_nest(nest_.ends[n]), b.integer(type, most[n])),
                             b.cast(type, b.sub(end, shift))));
    }
    return bounds;
  }

  void collect(const Values& own, const Offset& offset) {
    Value is_iteration = b.boolean(true);
    for (std::size_t n = 0; n < own.size(); ++n) {
      const Value index = b.sub(own[n], b.integer(b.type(own[n]), offset[n]));
      bind(nest_.indices[n], index);
      is_iteration = b.bit_and(is_iteration, b.bit_and(b.le(before_nest(nest_.begins[n]), index),
                                                       b.lt(index, before_nest(nest_.ends[n]))));
    }
    offset_ = &offset;
    b.when(is_iteration, [&] { rewrite_body(old[nest_.loops[0]].body()); });
  }

  void emit_gather(const Stencil& stencil) {
    stencil_ = &stencil;
    const Scalar type = old.arrays[static_cast<std::size_t>(stencil.array)].element;
    const Values bounds = bounds_of(stencil);
    std::vector<Value> exists;
    std::vector<Values> indices;
    for (const std::vector<Polynomial>& element : stencil.elements) {
      exists.push_back(b.boolean(true));
      indices.emplace_back();
      for (std::size_t axis = 0; axis < element.size(); ++axis) {
        const Value index = value_of(element[axis]);
        indices.back().push_back(b.cast(index_type(stencil, axis), index));
        if (stencil.axes[axis] >= 0) continue;
        const auto [first, end] = limits_of(stencil, axis);
        exists.back() = b.bit_and(exists.back(), b.bit_and(b.le(first, index), b.lt(index, end)));
      }
    }

    std::vector<Type> types;
    for (const Value index : nest_.indices) types.push_back(old.type(index));
    const Values own = b.open(types);
    sums_.clear();
    for (std::size_t n = 0; n < stencil.elements.size(); ++n) {
      b.set(sums_.emplace_back(b.variable(type)), b.real(type, 0));
    }
    for (const Offset& offset : stencil.offsets) collect(own, offset);
    for (std::size_t n = 0; n < sums_.size(); ++n) {
      for (std::size_t axis = 0; axis < stencil.axes.size(); ++axis) {
        if (stencil.axes[axis] < 0) continue;
        const Value moving = own[static_cast<std::size_t>(stencil.axes[axis])];
        indices[n][axis] = b.add(b.cast(index_type(stencil, axis), moving), indices[n][axis]);
      }
      b.when(exists[n],
             [&] { b.atomic(Combine::add, stencil.array, indices[n], b.get(sums_[n])); });
    }
    b.parallel(bounds, b.close());
    stencil_ = nullptr;
  }

  /// Of a neighbour's iteration, keeps what it computes and what it gives to this element.
  void rewrite_for_neighbour(Value v) {
    const Inst& inst = old[v];
    if (const auto update = stencil_->updates.find(v); update != stencil_->updates.end()) {
      if (update->second.second != *offset_) return;
      const Value sum = sums_[update->second.first];
      b.set(sum, b.add(b.get(sum), map(ElementAccess{inst}.value())));
    } else if (std::ranges::count(nest_.loops, v) != 0) {
      rewrite_body(inst.body());
    } else if (!has(inst.op, Writes | Effect)) {
      copy(v);
    }
  }

  void rewrite(Value v) override {
    if (stencil_ != nullptr) return rewrite_for_neighbour(v);
    for (const Stencil& stencil : plan_.stencils) {
      if (v == nest_.loops[0]) emit_gather(stencil);
      if (stencil.updates.contains(v)) return;
    }
    copy(v);
  }

  analysis::Positions positions_;
  const Plan& plan_;
  const Nest& nest_;
  const Stencil* stencil_ = nullptr;
  const Offset* offset_ = nullptr;
  Values sums_;
};

}  // namespace

void gather_updates(Kernel& kernel) {
  std::optional<Finder> finder;
  // Counted from the end, since new loops come before the one that they are made from.
  for (std::size_t loops_behind = 0;; ++loops_behind) {
    Values loops = kernel.body.body;
    std::erase_if(loops, [&](Value v) { return kernel[v].op != Op::parallel; });
    if (loops_behind >= loops.size()) return;
    if (!finder) finder.emplace(kernel);
    const std::optional<Plan> plan = finder->plan_for(loops[loops.size() - 1 - loops_behind]);
    if (!plan) continue;
    Kernel gathered = Gatherer(kernel, *plan).run();
    passes::promote_variables(gathered);
    passes::remove_dead_code(gathered);
    std::int64_t allowed = analysis::code_size(kernel, kernel.body);
    for (const Stencil& stencil : plan->stencils) {
      allowed += kUpdateCost * std::ssize(stencil.updates);
    }
    if (analysis::code_size(gathered, gathered.body) > allowed) continue;
    finder.reset();
    kernel = std::move(gathered);
  }
}

}  // namespace ly::autodiff
