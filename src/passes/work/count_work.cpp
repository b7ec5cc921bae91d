#include "passes/work/count_work.h"

#include <algorithm>
#include <deque>
#include <numeric>
#include <optional>
#include <set>
#include <span>
#include <utility>

#include "analysis/effects.h"
#include "analysis/indices.h"
#include "ir/views.h"
#include "passes/passes.h"
#include "passes/work/counters.h"
#include "passes/work/hindrances.h"

namespace ly::passes {
namespace {

using namespace ir;
using analysis::Polynomial;

/// Smaller arrays in the scratch buffer hold results and variables, which stay in registers.
constexpr std::int64_t kSmallestScratchArray = 65;

int flops_of(const Inst& inst) {
  if (has(inst.op, Library)) return info(inst.op).cost;
  switch (inst.op) {
    case Op::fma: return 2;
    case Op::add:
    case Op::sub:
    case Op::mul:
    case Op::div:
    case Op::sqrt:
    case Op::min:
    case Op::max:
    case Op::minimum:
    case Op::maximum:
    case Op::floor:
    case Op::ceil:
    case Op::trunc:
    case Op::rint:
    case Op::atomic:
    case Op::update: return 1;
    default: return 0;
  }
}

/// The values that are stored or that steer, and all that they are computed from but indices.
ValueMap<bool> find_payload(const Kernel& kernel) {
  Values pending;
  walk(kernel, [&](Value, const Inst& inst) {
    if (inst.op == Op::if_ || has(inst.op, Writes)) pending.push_back(inst.args.back());
    for (const Block& region : inst.regions) {
      pending.insert(pending.end(), region.yields.begin(), region.yields.end());
    }
  });
  ValueMap<bool> payload(kernel);
  while (!pending.empty()) {
    const Value v = pending.back();
    pending.pop_back();
    if (std::exchange(payload[v], true) || !has(kernel[v].op, Pure)) continue;
    pending.insert(pending.end(), kernel[v].args.begin(), kernel[v].args.end());
  }
  return payload;
}

/// An index, divided at the outermost loop around its access.
struct SplitIndex {
  Polynomial fixed;
  Polynomial moving;
  std::set<Value> movers;  ///< The factors that change within that loop.

  /// What it shares with the indices of neighbouring elements: `i - 1` with `i + 1`, but not `2 i`
  /// with `2 i + 1`.
  Polynomial without_shift() const {
    std::int64_t period = 0;
    for (const auto& [factors, coefficient] : moving.terms())
      period = std::gcd(period, coefficient);
    if (period == 0) return {};
    const auto constant = fixed.terms().find({});
    const std::int64_t shift = constant == fixed.terms().end() ? 0 : constant->second;
    return moving + Polynomial((shift % period + period) % period);
  }
};

/// A stream, with what shows whether its count of distinct elements is exact.
struct StreamDraft {
  AccessStream stream;
  std::set<std::vector<Polynomial>> spellings;
  std::set<Path> places;
  bool is_one_to_one = true;  ///< Each index follows one loop, whose length is fixed.
  bool is_unconditional = true;
  bool follows_every_loop = true;

  bool is_exact() const {
    return is_one_to_one && spellings.size() == 1 &&
           (is_unconditional || (places.size() == 1 && follows_every_loop));
  }
};

using SliceKey = std::vector<std::optional<Polynomial>>;  // Empty where the index moves.
using ArrayDraft = std::map<SliceKey, std::map<std::vector<Polynomial>, StreamDraft>>;

bool are_disjoint(const SliceKey& a, const SliceKey& b) {
  for (std::size_t k = 0; k < a.size(); ++k) {
    if (a[k] && b[k] && (*a[k] - *b[k]).constant().value_or(0) != 0) return true;
  }
  return false;
}

class Planner {
 public:
  explicit Planner(const Kernel& kernel)
      : k_(kernel), counters_(kernel), indices_(kernel), payload_(find_payload(kernel)) {}

  Kernel run(WorkPlan& plan) {
    visit(k_.body, add_task({}, {}));
    const TaskPlan& busiest = tasks_.back().plan;  // A guess at who calls the functions.
    for (std::size_t number = 0; number < k_.functions.size(); ++number) {
      function_ = number;
      visit(k_.functions[number].body, add_task(busiest.iterations, busiest.where));
    }
    plan.estimates_flops = has_library_operation_;
    for (TaskDraft& task : tasks_) {
      for (const auto& [number, draft] : task.arrays) {
        task.plan.arrays[number] = settle(k_.arrays[std::size_t(number)], draft, plan);
      }
      plan.tasks.push_back(std::move(task.plan));
    }
    return counters_.finish(plan);
  }

 private:
  struct TaskDraft {
    TaskPlan plan;
    std::map<int, ArrayDraft> arrays;
  };

  TaskDraft& add_task(Count iterations, const SourceLocation& where) {
    return tasks_.emplace_back(TaskDraft{{iterations, where}});
  }
  Count runs() { return counters_.runs_of(path_, function_); }

  void visit(const Block& block, TaskDraft& task) {
    Operations operations;
    for (const Value v : block.body) {
      const Inst& inst = k_[v];
      add_operations(v, operations);
      if (is_array_access(inst)) add_access(inst, task);
      for (std::size_t region = 0; region < inst.regions.size(); ++region) {
        path_.push_back({v, region});
        visit(inst.regions[region],
              inst.op == Op::parallel ? add_task(runs(), k_.where(inst)) : task);
        path_.pop_back();
      }
    }
    if (!operations.is_none()) task.plan.blocks.emplace_back(runs(), operations);
  }

  void add_operations(Value v, Operations& operations) {
    const Inst& inst = k_[v];
    const int flops = flops_of(inst);
    const Scalar type = flops == 0 ? Scalar::none : k_.type(inst.args.back()).scalar;
    if (is_float(type)) {
      (type == Scalar::f64 ? operations.f64 : operations.f32) += flops;
      has_library_operation_ |= has(inst.op, Library);
    } else if (has(inst.op, Pure) && payload_[v]) {
      operations.other += info(inst.op).cost;
    }
  }

  /// In a function, everything differs from call to call.
  SplitIndex split(Value index, std::size_t fixed_depth) {
    SplitIndex parts;
    for (const auto& [factors, coefficient] : indices_.polynomial(index).terms()) {
      bool moves = false;
      for (const Value factor : factors) {
        if (counters_.depth_of(factor) <= fixed_depth && !function_) continue;
        parts.movers.insert(factor);
        moves = true;
      }
      (moves ? parts.moving : parts.fixed).add_term(factors, coefficient);
    }
    return parts;
  }

  void add_access(const Inst& access, TaskDraft& task) {
    const Array& array = k_.array_of(access);
    if (array.shared || (array.slot == kScratchSlot && array.size() < kSmallestScratchArray))
      return;
    const auto outer_loop = std::ranges::find_if(
        path_, [&](const Step& step) { return is_loop(k_[step.construct].op); });
    const auto fixed_depth = std::size_t(outer_loop - path_.begin());

    SliceKey slice;
    std::vector<Polynomial> pattern;
    std::vector<Polynomial> spelling;
    std::set<Value> movers;
    bool is_linear = true;
    for (std::size_t axis = 0; axis < array.axes.size(); ++axis) {
      const SplitIndex index = split(ElementAccess{access}.index(axis), fixed_depth);
      slice.push_back(index.movers.empty() ? std::optional(index.fixed) : std::nullopt);
      pattern.push_back(index.without_shift());
      spelling.push_back(index.fixed + index.moving);
      movers.insert(index.movers.begin(), index.movers.end());
      is_linear &= index.movers.size() <= 1 && index.moving.terms().size() <= 1;
    }

    StreamDraft& draft = task.arrays[static_cast<int>(access.imm)][slice][pattern];
    const auto is_steady_index = [&](Value v) {
      const auto loop = counters_.as_index(v);
      return loop && !function_ && counters_.is_known_at(*loop, fixed_depth);
    };
    const bool is_regular = std::ranges::all_of(movers, is_steady_index);
    if (draft.places.empty()) draft.stream.reach = reach_of(movers, is_regular, fixed_depth);
    if (has(access.op, Reads)) draft.stream.reads.push_back(runs());
    if (has(access.op, Writes)) draft.stream.writes.push_back(runs());

    draft.spellings.insert(spelling);
    draft.places.insert(path_);
    draft.is_one_to_one &= is_regular && is_linear;
    for (const Step& step : std::span(outer_loop, path_.end())) {
      const Inst& construct = k_[step.construct];
      draft.is_unconditional &= movers.empty() || counters_.is_known_at(step, fixed_depth);
      if (!is_loop(construct.op)) continue;
      draft.follows_every_loop &=
          construct.op != Op::while_ &&
          std::ranges::all_of(CountedLoop{construct}.indices(),
                              [&](Value index) { return movers.contains(index); });
    }
  }

  /// The lengths of the loops that the indices follow; or else how often they are computed.
  std::vector<Count> reach_of(const std::set<Value>& movers, bool is_regular,
                              std::size_t fixed_depth) {
    std::vector<Count> reach;
    std::size_t deepest = 0;
    for (const Value mover : movers) {
      deepest = std::max(deepest, counters_.depth_of(mover));
      if (!is_regular) continue;
      reach.push_back(
          counters_.length_of(*counters_.as_index(mover), path_[fixed_depth].construct));
    }
    if (is_regular) return reach;
    return {counters_.runs_of({path_.begin(), path_.begin() + std::ptrdiff_t(deepest)}, function_)};
  }

  static ArrayUse settle(const Array& array, const ArrayDraft& draft, WorkPlan& plan) {
    ArrayUse use{double(byte_size(array.element))};
    if (!array.bits.empty())
      use.element_bytes = (array.bits[0].bits + array.bits[0].exponent_bits) / 8.0;
    for (const Axis& axis : array.axes) {
      use.extents.push_back(axis.extent);
      if (!axis.extent.is_known()) plan.size_slots.push_back(axis.extent.slot);
    }
    plan.estimates_bytes |= array.level >= 0 || !array.bits.empty();
    for (const auto& [key, streams] : draft) {
      ArraySlice& slice = use.slices.emplace_back();
      for (std::size_t axis = 0; axis < key.size(); ++axis) {
        if (!key[axis]) slice.extents.push_back(use.extents[axis]);
      }
      for (const auto& [pattern, stream] : streams) {
        slice.streams.push_back(stream.stream);
        plan.estimates_bytes |= !stream.is_exact() || streams.size() > 1;
      }
      for (const auto& other : draft) {
        plan.estimates_bytes |= &other.first != &key && !are_disjoint(key, other.first);
      }
    }
    return use;
  }

  const Kernel& k_;
  Counters counters_;
  analysis::IndexAnalysis indices_;
  ValueMap<bool> payload_;
  std::deque<TaskDraft> tasks_;
  bool has_library_operation_ = false;

  std::optional<std::size_t> function_;
  Path path_;
};

}  // namespace

WorkPlan count_work(Kernel& kernel) {
  hoist_invariants(kernel);  // What leaves a loop is done once, and bounds become known early.
  simplify(kernel);
  WorkPlan plan;
  plan.is_made_of_stencils = is_made_of_stencils(kernel);
  kernel = Planner(kernel).run(plan);
  return plan;
}

}  // namespace ly::passes
