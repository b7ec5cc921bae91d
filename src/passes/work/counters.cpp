#include "passes/work/counters.h"

#include <algorithm>
#include <set>
#include <span>
#include <utility>

#include "analysis/cost.h"
#include "ir/rewriter.h"
#include "ir/views.h"

namespace ly::passes {

using namespace ir;

/// Adds the counters as results, after the kernel's own, so that every back end hands them over.
class Counters::Inserter : public Rewriter {
 public:
  explicit Inserter(const Counters& counters) : Rewriter(counters.k_), c_(counters) {
    const auto start = std::int64_t(out.results.size() * sizeof(Bits));
    const auto room = std::int64_t(c_.count_ * sizeof(Bits));
    for (Array& array : out.arrays) {
      const int unit = byte_size(array.element);
      if (array.slot == kScratchSlot && !array.shared && array.offset * unit >= start) {
        array.offset += room / unit;
      }
    }
    array_ = out.add_scratch_array("counters", Scalar::i64, c_.count_);
    out.arrays.back().offset = std::ssize(out.results);
    out.results.resize(out.results.size() + std::size_t(c_.count_), Scalar::i64);
  }

 private:
  void add(int counter, Value amount) { b.atomic(Combine::add, array_, {b.i32(counter)}, amount); }

  Value distance(Value begin, Value end) {
    return b.max(b.sub(b.cast(Scalar::i64, map(end)), b.cast(Scalar::i64, map(begin))), b.i64(0));
  }

  Value times_taken(const Step& step) {
    const Values operands = c_.operands_of(step);
    if (old[step.construct].op == Op::if_) {
      return b.cast(Scalar::i64, step.region == 0 ? map(operands[0]) : b.bit_not(map(operands[0])));
    }
    if (old[step.construct].op == Op::for_) {
      const Value stride = b.cast(Scalar::i64, map(operands[2]));
      return b.div(b.add(distance(operands[0], operands[1]), b.sub(stride, b.i64(1))), stride);
    }
    Value product = b.i64(1);
    for (std::size_t k = 0; k < operands.size(); k += 2) {
      product = b.mul(product, distance(operands[k], operands[k + 1]));
    }
    return product;
  }

  /// The loop carries its count. Inside a parallel loop that has 32 bits, to fill no more lanes
  /// than the loop's other values.
  void count_iterations(Value v, int counter) {
    const Block& body = old[v].body();
    const Scalar type = in_parallel_ ? Scalar::u32 : Scalar::i64;
    std::vector<Type> types;
    for (const Value param : body.params) types.push_back(old.type(param));
    types.emplace_back(type);
    Inst loop = mapped(v);
    loop.args.push_back(b.integer(type, 0));
    const Values params = b.open(types);
    bind(body.params, params);
    Values yields = rewrite_body(body);
    yields.push_back(b.add(params.back(), b.integer(type, 1)));
    loop.regions.push_back(b.close(yields));
    const Values results = b.emit(std::move(loop), b.types({yields.begin() + 1, yields.end()}));
    bind(old[v].results, results);
    add(counter, b.cast(Scalar::i64, results.back()));
  }

  void rewrite(Value v) override {
    if (const auto tallies = c_.before_.find(v); tallies != c_.before_.end()) {
      for (const Tally& tally : tallies->second) {
        Value product = b.i64(1);
        for (const Step& step : tally.factors) product = b.mul(product, times_taken(step));
        add(tally.counter, product);
      }
    }
    if (const auto own = c_.iterations_.find(v); own != c_.iterations_.end()) {
      return count_iterations(v, own->second);
    }
    const bool outer = std::exchange(in_parallel_, in_parallel_ || old[v].op == Op::parallel);
    copy(v);
    in_parallel_ = outer;
  }

  Values rewrite_body(const Block& block) override {
    for (int k = 0; &block == &old.body && k < c_.count_; ++k)
      b.store(array_, {b.i32(k)}, b.i64(0));
    if (const auto own = c_.entries_.find(&block); own != c_.entries_.end()) {
      add(own->second, b.i64(1));
    }
    return Rewriter::rewrite_body(block);
  }

  const Counters& c_;
  int array_;
  bool in_parallel_ = false;
};

Counters::Counters(const Kernel& kernel) : k_(kernel), depth_(kernel), owner_(kernel) {
  note_depths(k_.body, {}, 0);
  for (const Function& function : k_.functions) note_depths(function.body, {}, 0);
}

void Counters::note_depths(const Block& block, Value owner, std::size_t depth) {
  for (const Value param : block.params) {
    depth_[param] = depth;
    owner_[param] = owner;
  }
  for (const Value v : block.body) {
    depth_[v] = depth;
    for (const Value result : k_[v].results) {
      depth_[result] = depth;
      owner_[result] = v;
    }
    for (const Block& region : k_[v].regions) note_depths(region, v, depth + 1);
  }
}

std::optional<Step> Counters::as_index(Value v) const {
  if (k_[v].op != Op::param) return std::nullopt;
  const Value loop = owner_[v];
  if (k_[loop].op == Op::parallel) return Step{loop, 0, static_cast<int>(k_[v].imm)};
  if (k_[loop].op == Op::for_ && k_[v].imm == 0) return Step{loop};
  return std::nullopt;
}

bool Counters::may_leave_early(const Inst& construct) const {
  return construct.op == Op::while_ ||
         (construct.op == Op::for_ && !k_.is_integer(Loop{construct}.continues(), 1));
}

Values Counters::operands_of(const Step& step) const {
  const Inst& construct = k_[step.construct];
  if (is_serial_loop(construct)) return to_values(Loop{construct}.bounds());
  if (step.axis == Step::kAllAxes) return construct.args;
  const auto axis = static_cast<std::size_t>(step.axis);
  return {CountedLoop{construct}.begin(axis), CountedLoop{construct}.end(axis)};
}

bool Counters::is_known_at(const Step& step, std::size_t depth) const {
  return !may_leave_early(k_[step.construct]) && !visits_active_cells(k_, k_[step.construct]) &&
         std::ranges::all_of(operands_of(step), [&](Value v) { return depth_[v] <= depth; });
}

std::optional<double> Counters::constant_of(const Step& step) const {
  const Inst& construct = k_[step.construct];
  if (construct.op == Op::if_ || may_leave_early(construct)) return std::nullopt;
  if (construct.op == Op::for_) return analysis::trip_count(k_, construct);
  const Values bounds = operands_of(step);
  double product = 1;
  for (std::size_t k = 0; k < bounds.size(); k += 2) {
    const auto begin = k_.integer(bounds[k]);
    const auto end = k_.integer(bounds[k + 1]);
    if (!begin || !end) return std::nullopt;
    product *= std::max(double(*end) - double(*begin), 0.0);
  }
  return product;
}

Count Counters::tally(const Path& factors, Value place) {
  std::vector<Tally>& tallies = before_[place];
  const auto known = std::ranges::find(tallies, factors, &Tally::factors);
  if (known != tallies.end()) return {known->counter};
  tallies.push_back({count_, factors});
  return {count_++};
}

Count Counters::length_of(const Step& loop, Value place) {
  if (const auto constant = constant_of(loop)) return {-1, *constant};
  return tally({loop}, place);
}

Count Counters::runs_of(const Path& whole, std::optional<std::size_t> function) {
  std::span path(whole);
  double scale = 1;
  for (; !path.empty() && constant_of(path.back()); path = path.first(path.size() - 1)) {
    scale *= *constant_of(path.back());
  }
  const auto counter_in = [&](auto& counters, auto key) {
    counts_in_loops_ = true;
    const auto [entry, is_new] = counters.try_emplace(key, count_);
    count_ += is_new ? 1 : 0;
    return Count{entry->second, scale};
  };
  if (path.empty() && function) return counter_in(entries_, &k_.functions[*function].body);
  if (path.empty()) return {-1, scale};

  bool in_loop = function.has_value();
  for (const Step& step : path) {
    const Inst& construct = k_[step.construct];
    for (const Value operand : operands_of(step)) {
      inputs_.push_back(operand);
      if (!in_loop) sizes_.push_back(operand);
    }
    if (may_leave_early(construct)) inputs_.push_back(Loop{construct}.continues());
    in_loop |= is_loop(construct.op);
    depends_on_data_ |= function || visits_active_cells(k_, construct);
  }
  const Inst& last = k_[path.back().construct];
  if (may_leave_early(last)) return counter_in(iterations_, path.back().construct);
  if (visits_active_cells(k_, last)) return counter_in(entries_, &last.body());

  std::size_t depth = path.size() - 1;
  const auto is_known_further_out = [&](const Step& step) { return is_known_at(step, depth - 1); };
  while (depth > 0 && std::ranges::all_of(path.subspan(depth - 1), is_known_further_out)) --depth;
  counts_in_loops_ |= std::ranges::any_of(
      path.first(depth), [&](const Step& step) { return is_loop(k_[step.construct].op); });
  return {tally({path.begin() + std::ptrdiff_t(depth), path.end()}, path[depth].construct).counter,
          scale};
}

void Counters::trace_inputs(Values pending, std::vector<int>& slots, bool& depends_on_data) const {
  std::set<Value> seen;
  const auto follow = [&](const Values& values) {
    pending.insert(pending.end(), values.begin(), values.end());
  };
  while (!pending.empty()) {
    const Value v = pending.back();
    pending.pop_back();
    if (!seen.insert(v).second) continue;
    const Inst& inst = k_[v];
    const Inst& owner = k_[owner_[v]];
    if (inst.op == Op::arg && inst.imm != kSeedSlot) {
      slots.push_back(static_cast<int>(inst.imm));
    } else if (inst.op == Op::constant || inst.op == Op::undef || has(inst.op, Pure)) {
      follow(inst.args);
    } else if (!owner_[v]) {
      depends_on_data = true;
    } else if (owner.regions.empty()) {
      pending.push_back(owner_[v]);
    } else if (owner.op == Op::if_) {
      const auto position = std::size_t(inst.imm);
      const If branch{owner};
      follow({branch.condition(), branch.then().yields[position],
              branch.otherwise().yields[position]});
    } else {
      follow(operands_of({owner_[v]}));
      if (as_index(v)) continue;
      const Loop loop{owner};
      const ValueSpan defined = inst.op == Op::param ? loop.carried() : owner.results;
      const auto position = std::size_t(std::ranges::find(defined, v) - defined.begin());
      follow({loop.continues(), loop.next()[position], loop.initial()[position]});
    }
  }
}

Kernel Counters::finish(WorkPlan& plan) {
  plan.counters = count_;
  plan.counts_in_loops = counts_in_loops_;
  plan.depends_on_data = depends_on_data_ || !entries_.empty();
  trace_inputs(sizes_, plan.size_slots, plan.depends_on_data);
  trace_inputs(inputs_, plan.input_slots, plan.depends_on_data);
  return count_ == 0 ? k_ : Inserter(*this).run();
}

}  // namespace ly::passes
