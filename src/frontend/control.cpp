#include "frontend/control.h"
#include "frontend/empty_blocks.h"

#include <algorithm>
#include <numeric>

namespace ly::frontend {
namespace {

using ir::Op;
using ir::Value;
using RegionKind = Emitter::RegionKind;

/// Up to this many cycles, an operand is evaluated needlessly sooner than branched around.
constexpr int kSpeculationBudget = 16;

template <class T>
T pop(std::vector<T>& stack) {
  LY_ASSERT(!stack.empty());
  T top = std::move(stack.back());
  stack.pop_back();
  return top;
}

/// An axis as the IR wants it. With a step, `begin` to `end` counts the iterations.
struct Counter {
  Scalar type = Scalar::i32;
  Value begin, end;
  Value start{}, step{};

  Tensor index(ir::Builder& ir, Value count) const {
    return Tensor::scalar(type, step ? ir.add(start, ir.mul(count, step)) : count);
  }
};

bool needs_64_bits(Emitter& e, const Tensor& bound) {
  if (!bound.is_scalar()) {
    reject(ErrorKind::type, "the bound of a loop must be a scalar, but got {}", describe(bound));
  }
  if (!is_integer(bound.type)) return false;
  const auto known = e.kernel().integer(bound[0]);
  return known ? *known != static_cast<std::int32_t>(*known) : bit_width(bound.type) == 64;
}

/// An unsigned bound does not widen the index, whose type decides how the body's integers wrap.
Value as_index(Emitter& e, Scalar type, const Tensor& bound) {
  ir::Builder& ir = e.ir();
  const Value index = ir.cast(type, bound[0]);
  if (bound.type == integer_type(bit_width(type), false)) {
    Report("the loop's bound ")
        .value(bound)
        .text(strf(" does not fit its index, an {}", name_of(type)))
        .text(type == Scalar::i32 ? "; cast it to ti.i64" : "")
        .fail_when(e, ir.lt(index, ir.integer(type, 0)));
  }
  return index;
}

/// How many of `start`, `start + step`, ... come before `stop`. Unsigned, so that nothing
/// overflows.
Value count_steps(ir::Builder& ir, Scalar type, Value start, Value stop, Value step) {
  const Scalar bits = integer_type(bit_width(type), false);
  const Value zero = ir.integer(type, 0);
  const Value descends = ir.lt(step, zero);
  const Value low = ir.select(descends, stop, start);
  const Value high = ir.select(descends, start, stop);
  const Value gap = ir.cast(bits, ir.sub(ir.sub(high, low), ir.integer(type, 1)));
  const Value further = ir.cast(type, ir.div(gap, ir.cast(bits, ir.unary(Op::abs, step))));
  const Value ascends_to = ir.lt(low, high);
  const Value runs = ir.bit_and(ascends_to, ir.ne(step, zero));
  return ir.select(runs, ir.add(further, ir.integer(type, 1)), zero);
}

Counter counter_for(Emitter& e, const Range& range) {
  ir::Builder& ir = e.ir();
  bool is_wide = needs_64_bits(e, range.begin);
  is_wide |= needs_64_bits(e, range.end);
  is_wide |= range.step && needs_64_bits(e, *range.step);
  const Scalar type = is_wide ? Scalar::i64 : Scalar::i32;
  const Value begin = as_index(e, type, range.begin);
  const Value end = as_index(e, type, range.end);
  const Value step = range.step ? as_index(e, type, *range.step) : ir.integer(type, 1);
  if (e.kernel().is_integer(step, 1)) return {type, begin, end};
  constexpr std::string_view kZeroStep = "the step of a range cannot be zero";
  if (e.kernel().is_integer(step, 0)) reject(ErrorKind::syntax, kZeroStep);
  const Value zero = ir.integer(type, 0);
  Report(kZeroStep).fail_when(e, ir.eq(step, zero));
  return {type, zero, count_steps(ir, type, begin, end, step), begin, step};
}

[[noreturn]] void reject_exit(std::string_view keyword) {
  reject(ErrorKind::syntax,
         "'{}' cannot leave a parallel loop; to run the loop in order, put "
         "ti.loop_config(serialize=True) before it",
         keyword);
}

ir::Values values_of(const std::vector<Tensor>& scalars) {
  ir::Values values;
  for (const Tensor& scalar : scalars) values.push_back(scalar[0]);
  return values;
}

std::vector<Tensor> scalars_of(ir::Builder& ir, const ir::Values& values) {
  std::vector<Tensor> scalars;
  for (const Value value : values) scalars.push_back(Tensor::scalar(ir.type(value).scalar, value));
  return scalars;
}

}  // namespace

void Control::open_arm(bool is_first) {
  const auto known = e_.kernel().integer(branches_.back().condition);
  if (!known) {
    e_.open(RegionKind::branch);
  } else {
    e_.open((*known != 0) == is_first ? RegionKind::always : RegionKind::never);
  }
}

void Control::begin_if(const Tensor& condition) {
  branches_.push_back({truth(e_, "if", condition), e_.ir().location});
  open_arm(true);
}

void Control::begin_else() {
  branches_.back().first = e_.close();
  open_arm(false);
}

void Control::end_if() {
  ir::Block last = e_.close();
  Branch branch = pop(branches_);
  e_.ir().location = branch.location;
  if (branch.first) {
    e_.ir().if_(branch.condition, std::move(*branch.first), std::move(last));
  } else {
    e_.ir().if_(branch.condition, std::move(last), ir::Block{});
  }
}

std::vector<Tensor> Control::begin_for(const std::vector<Range>& ranges, const LoopOptions& options,
                                       EmptyBlocks* empty_blocks) {
  ir::Builder& ir = e_.ir();
  if (ranges.empty()) {  // A box of no axes holds one point.
    const Range once{filled(e_, Scalar::i32, {}, 0), filled(e_, Scalar::i32, {}, 1)};
    begin_for({once}, {options.is_parallel, options.max_threads});
    return {};
  }
  std::vector<std::size_t> order(options.order.begin(), options.order.end());
  if (order.empty()) {
    order.resize(ranges.size());
    std::iota(order.begin(), order.end(), 0);
  }
  Loop loop{options.is_parallel ? Op::parallel : Op::for_, ir.new_label(), ir.location,
            options.max_threads};
  if (options.is_unordered) loop.flags = ir::Fast;
  std::vector<Counter> counters;
  std::vector<ir::Type> types;
  for (const std::size_t axis : order) {
    const Counter& counter = counters.emplace_back(counter_for(e_, ranges.at(axis)));
    loop.bounds.insert(loop.bounds.end(), {counter.begin, counter.end});
    types.emplace_back(counter.type);
  }
  loops_.push_back(std::move(loop));

  ir::Values counts;
  if (options.is_parallel) {
    LY_ASSERT(e_.at_top_level());
    counts = e_.open(RegionKind::parallel_loop, types);
  } else {
    for (const ir::Type type : types) {
      counts.push_back(e_.open(RegionKind::loop, {type})[0]);
      if (empty_blocks != nullptr) empty_blocks->enter(counts.size() - 1, counts.back());
    }
  }
  // A parallel loop of one iteration is how programs have long asked for serial code.
  const auto runs_once = [&](const Counter& counter) {
    const auto begin = e_.kernel().integer(counter.begin);
    return begin && e_.kernel().is_integer(counter.end, *begin + 1);
  };
  if (options.is_parallel ? std::ranges::all_of(counters, runs_once) : options.max_threads == 1) {
    e_.keep_order();
  }
  std::vector<Tensor> indices(ranges.size());
  for (std::size_t k = 0; k < order.size(); ++k)
    indices[order[k]] = counters[k].index(ir, counts[k]);
  return indices;
}

std::vector<Tensor> Control::begin_for(const Container& container, LoopOptions options) {
  std::vector<Range> ranges;
  for (int axis = 0; axis < container.access.rank; ++axis) {
    const Tensor first = container.first(e_, axis);
    Value end = e_.ir().add(first[0], container.extent(e_, axis)[0]);
    if (container.access.presence >= 0 && options.is_parallel) {
      end = e_.ir().emit({.op = Op::active_end,
                          .type = first.type,
                          .imm = container.access.presence,
                          .args = {end, e_.ir().integer(first.type, axis)}});
    }
    ranges.push_back({first, Tensor::scalar(first.type, end)});
  }
  if (options.is_parallel) options.order = container.access.memory_order;
  if (container.access.presence < 0 || options.is_parallel) return begin_for(ranges, options);
  EmptyBlocks empty_blocks(e_.ir(), container.access.presence);
  std::vector<Tensor> indices = begin_for(ranges, options, &empty_blocks);
  empty_blocks.skip_if_inactive(values_of(indices));
  return indices;
}

void Control::begin_while() {
  loops_.push_back({Op::while_, e_.ir().new_label(), e_.ir().location});
  e_.open(RegionKind::loop);
}

void Control::leave_unless(const Tensor& condition) {
  const auto stay = [] { return ir::Values{}; };
  e_.ir().if_(truth(e_, "while", condition), stay, [&] {
    break_loop();
    return ir::Values{};
  });
}

void Control::end_loop() {
  ir::Builder& ir = e_.ir();
  Loop loop = pop(loops_);
  ir.location = loop.location;
  if (loop.op == Op::parallel) {
    ir.parallel(std::move(loop.bounds), e_.close(), loop.max_threads, loop.flags);
  } else if (loop.op == Op::while_) {
    ir.while_({}, e_.close({ir.boolean(true)}), loop.label);
  }
  while (loop.op == Op::for_ && !loop.bounds.empty()) {
    const Value end = pop(loop.bounds);
    const Value begin = pop(loop.bounds);
    const Value step = ir.integer(ir.type(begin), 1);
    ir.for_({begin, end, step}, e_.close({ir.boolean(true)}), loop.bounds.empty() ? loop.label : 0);
  }
}

void Control::break_loop() {
  if (loops_.back().op == Op::parallel) reject_exit("break");
  e_.ir().break_(loops_.back().label);
}

void Control::continue_loop() { e_.ir().continue_(); }

std::size_t Control::begin_scope() {
  scopes_.push_back({e_.ir().new_label()});
  e_.open(RegionKind::always);
  return scopes_.size() - 1;
}

void Control::leave_scope(std::size_t number) {
  scopes_.at(number).is_left = true;
  e_.ir().break_(scopes_[number].label);
}

void Control::end_scope() {
  const Scope scope = pop(scopes_);
  const RegionId region = e_.current();
  e_.ir().scope(scope.label, e_.close());
  if (!scope.is_left) e_.adopt(region);
}

Tensor Control::thread_index() {
  for (Loop& loop : loops_) loop.max_threads = 1;
  if (function_) {  // Any of the kernel's loops may be the caller.
    ir::walk(e_.kernel(), e_.kernel().body, [](Value, ir::Inst& inst) {
      if (inst.op == Op::parallel) inst.imm = 1;
    });
  }
  return filled(e_, Scalar::i32, {}, 0);
}

void Control::begin_assertion(const Tensor& condition) {
  branches_.push_back({e_.ir().bit_not(truth(e_, "assert", condition)), e_.ir().location});
  e_.open(RegionKind::branch);
}

void Control::end_assertion(const Report& message) {
  const Branch branch = pop(branches_);
  e_.ir().location = branch.location;
  if (e_.options().debug) message.fail(e_);
  ir::Block failure = e_.close();
  if (e_.options().debug) e_.ir().if_(branch.condition, std::move(failure), {}, ir::Unlikely);
}

void Control::begin_operand() { e_.open(RegionKind::branch); }

void Control::begin_other_operand() {
  operands_.push_back(e_.close());
  begin_operand();
}

bool Control::is_cheap(const ir::Block& block) {
  int cost = 0;
  for (const Value v : block.body) {
    const Op op = e_.ir()[v].op;
    if (op != Op::get && !ir::has(op, ir::Pure)) return false;
    cost += ir::info(op).cost;
  }
  return cost <= kSpeculationBudget;
}

std::vector<Tensor> Control::choose(Value condition, ir::Block first, const std::vector<Tensor>& a,
                                    ir::Block second, const std::vector<Tensor>& b) {
  ir::Builder& ir = e_.ir();
  std::vector<Tensor> results;
  results.reserve(a.size());
  for (std::size_t n = 0; n < a.size(); ++n) {
    results.push_back(
        {promote(a[n].type, b.at(n).type), broadcast("if ... else", a[n].shape, b[n].shape)});
  }
  const auto arm = [&](ir::Block& block, const std::vector<Tensor>& values) {
    ir.splice(std::move(block));
    ir::Values entries;
    for (std::size_t n = 0; n < results.size(); ++n) {
      for (int k = 0; k < results[n].shape.size(); ++k) {
        entries.push_back(ir.cast(results[n].type, values[n][k]));
      }
    }
    return entries;
  };
  ir::Values chosen;
  if (is_cheap(first) && is_cheap(second)) {
    chosen = arm(first, a);
    for (std::size_t k = 0; const Value other : arm(second, b)) {
      chosen[k] = ir.select(condition, chosen[k], other);
      ++k;
    }
  } else {
    chosen = ir.if_(condition, [&] { return arm(first, a); }, [&] { return arm(second, b); });
  }
  for (auto next = chosen.begin(); Tensor& result : results) {
    result = tabulate(result.type, result.shape, [&](int) { return *next++; });
  }
  return results;
}

Tensor Control::end_logical(Binary op, const Tensor& a, const Tensor& b) {
  const RegionId region = e_.current();
  ir::Block block = e_.close();
  const bool can_skip = e_.options().short_circuit && a.is_scalar() && b.is_scalar() &&
                        is_integer(a.type) && is_integer(b.type);
  if (!can_skip || is_cheap(block)) {
    e_.ir().splice(std::move(block));
    e_.adopt(region);
    return binary(e_, op, a, b);
  }
  const Value holds = truth(e_, spelling(op), a);
  if (op == Binary::logical_or) return choose(holds, {}, {a}, std::move(block), {b})[0];
  return choose(holds, std::move(block), {b}, {}, {filled(e_, a.type, {}, 0)})[0];
}

std::vector<Tensor> Control::end_conditional(const Tensor& condition, const std::vector<Tensor>& a,
                                             const std::vector<Tensor>& b) {
  ir::Block second = e_.close();
  ir::Block first = pop(operands_);
  if (!condition.is_scalar()) {
    reject(ErrorKind::syntax,
           "'if ... else' needs a scalar condition, but got {}; to choose entry by entry, write "
           "ti.select(condition, a, b)",
           describe(condition));
  }
  return choose(truth(e_, "if ... else", condition), std::move(first), a, std::move(second), b);
}

void Control::abandon_conditional() {
  e_.close();
  pop(operands_);
}

void Control::begin_call() {
  calls_.push_back({e_.ir().new_label(), declare(e_, Scalar::i32, {})});
  e_.open(RegionKind::always);
}

void Control::return_from_call(const std::vector<Tensor>& results) {
  Call& call = calls_.back();
  if (call.alternative.variable->parallel_loop != e_.parallel_loop()) reject_exit("return");
  for (std::size_t k = 0; !call.alternatives.empty() && k < results.size(); ++k) {
    const Shape earlier = call.alternatives[0].at(k).shape();
    if (earlier != results[k].shape) {
      reject(ErrorKind::type, "this returns {}, but an earlier 'return' gives {}",
             describe(results[k].shape), describe(earlier));
    }
  }
  auto match = std::ranges::find_if(call.alternatives, [&](const std::vector<Place>& places) {
    return std::ranges::equal(places, results, {}, &Place::type, &Tensor::type);
  });
  if (match == call.alternatives.end()) {
    match = call.alternatives.emplace(match);
    for (const Tensor& result : results) match->push_back(declare(e_, result.type, result.shape));
  }
  for (std::size_t k = 0; k < results.size(); ++k) store(e_, (*match)[k], results[k]);
  store(e_, call.alternative, filled(e_, Scalar::i32, {}, match - call.alternatives.begin()));
  e_.ir().break_(call.label);
}

std::vector<Tensor> Control::end_call() {
  const Call call = pop(calls_);
  const RegionId region = e_.current();
  e_.ir().scope(call.label, e_.close());
  if (call.alternatives.empty()) e_.adopt(region);
  std::vector<Tensor> results;
  for (std::size_t number = 0; number < call.alternatives.size(); ++number) {
    for (std::size_t k = 0; k < call.alternatives[number].size(); ++k) {
      const Tensor result = load(e_, call.alternatives[number][k]);
      if (number == 0) {
        results.push_back(result);
        continue;
      }
      const Tensor tag = filled(e_, Scalar::i32, {}, static_cast<std::int64_t>(number));
      const Tensor is_taken = binary(e_, Binary::eq, load(e_, call.alternative), tag);
      results[k] = select(e_, is_taken, result, results[k]);
    }
  }
  return results;
}

int Control::declare_function(std::string name, const std::vector<Scalar>& params,
                              const std::vector<Scalar>& results) {
  auto& functions = e_.kernel().functions;
  functions.push_back(
      {std::move(name), {params.begin(), params.end()}, {results.begin(), results.end()}});
  return static_cast<int>(functions.size()) - 1;
}

std::vector<Tensor> Control::call(int function, const std::vector<Tensor>& scalars) {
  return scalars_of(e_.ir(), e_.ir().call(function, values_of(scalars)));
}

std::vector<Tensor> Control::begin_function(int function) {
  LY_ASSERT(e_.current() == 0);
  function_ = static_cast<std::size_t>(function);
  const ir::Function& declared = e_.kernel().functions.at(*function_);
  return scalars_of(e_.ir(), e_.open(RegionKind::function, declared.params));
}

void Control::return_(const std::vector<Tensor>& scalars) {
  if (e_.parallel_loop() != 0) reject_exit("return");
  e_.ir().return_(values_of(scalars));
}

void Control::end_body() {
  // Control may never get here, but the IR does not reason about that.
  ir::Values unused;
  if (function_) {
    for (const ir::Type type : e_.kernel().functions[*function_].results) {
      unused.push_back(e_.ir().undef(type));
    }
  }
  if (!unused.empty()) e_.ir().return_(std::move(unused));
  (function_ ? e_.kernel().functions[*function_].body : e_.kernel().body) = e_.close();
}

}  // namespace ly::frontend
