// A search that divides, as trial division does, ends at once for most iterations of the loop
// around it and goes on for long in a few. Lanes across those iterations would mostly idle. Its own
// passes make better lanes, since each depends only on a counter.

#include <algorithm>
#include <map>
#include <optional>

#include "analysis/cost.h"
#include "ir/rewriter.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

/// What is known of a loop's body on a pass that does not end the loop.
class GoingOn {
 public:
  GoingOn(const Kernel& kernel, const Block& body) : k_(kernel) {
    walk(k_, body, [&](Value v, const Inst& inst) {
      for (const Value result : inst.results) makers_[result] = v;
    });
    assume(body.yields[0], true);
  }

  /// The constant that such a pass adds to a carried value.
  std::optional<std::int64_t> step(Value param, Value yielded) const {
    const Value next = resolved(yielded);
    if (next == param) return 0;
    if (k_[next].op != Op::add || resolved(k_[next].args[0]) != param) return std::nullopt;
    return k_.integer(k_[next].args[1]);
  }

 private:
  /// A condition, the value if it holds, and the value if it does not.
  std::optional<Values> choice_of(Value v) const {
    if (k_[v].op == Op::select) return k_[v].args;
    const auto maker = makers_.find(v);
    if (maker == makers_.end() || k_[maker->second].op != Op::if_) return std::nullopt;
    const Inst& branch = k_[maker->second];
    const auto position = static_cast<std::size_t>(k_[v].imm);
    return Values{branch.args[0], branch.regions[0].yields[position],
                  branch.regions[1].yields[position]};
  }

  void assume(Value condition, bool holds) {
    if (!known_.emplace(condition, holds).second) return;
    const Inst& inst = k_[condition];
    if (inst.op == Op::bit_not) assume(inst.args[0], !holds);
    if (inst.op == (holds ? Op::bit_and : Op::bit_or)) {
      for (const Value part : inst.args) assume(part, holds);
    }
    const auto choice = choice_of(condition);
    for (std::size_t arm = 1; choice && arm <= 2; ++arm) {
      if (!k_.is_integer((*choice)[3 - arm], holds ? 0 : 1)) continue;
      assume((*choice)[0], arm == 1);
      assume((*choice)[arm], holds);
    }
  }

  std::optional<bool> outcome(Value condition) const {
    if (const auto known = known_.find(condition); known != known_.end()) return known->second;
    if (k_[condition].op != Op::bit_not) return std::nullopt;
    const auto opposite = outcome(k_[condition].args[0]);
    return opposite ? std::optional(!*opposite) : std::nullopt;
  }

  Value resolved(Value v) const {
    const Inst& inst = k_[v];
    if (const auto choice = choice_of(v)) {
      if (const auto holds = outcome((*choice)[0])) return resolved((*choice)[*holds ? 1 : 2]);
    }
    const bool is_logic =
        inst.type == Scalar::u1 && (inst.op == Op::bit_and || inst.op == Op::bit_or);
    for (std::size_t side = 0; is_logic && side < 2; ++side) {
      if (outcome(inst.args[side]) == (inst.op == Op::bit_and))
        return resolved(inst.args[1 - side]);
    }
    return v;
  }

  const Kernel& k_;
  std::map<Value, Value> makers_;
  std::map<Value, bool> known_;
};

using Steps = std::vector<std::int64_t>;  // One for each parameter of a loop's body.

std::optional<Steps> steps_of_search(const Kernel& k, const Inst& loop) {
  const Block& body = loop.regions[0];
  bool is_pure = !k.integer(body.yields[0]);
  bool divides = false;
  walk(k, body, [&](Value, const Inst& inst) {
    is_pure &= has(inst.op, Pure) || inst.op == Op::if_ || inst.op == Op::fail;
    divides |= (inst.op == Op::mod || inst.op == Op::rem || inst.op == Op::floor_div) &&
               bit_width(inst.type.scalar) <= 32 && !k.integer(inst.args[1]);
  });
  if (!is_pure || !divides || (loop.op == Op::for_ && !k.is_integer(loop.args[2], 1))) {
    return std::nullopt;
  }
  const GoingOn going_on(k, body);
  Steps steps(body.params.size() - loop.results.size(), 1);
  for (std::size_t i = 0; i < loop.results.size(); ++i) {
    const auto step = going_on.step(body.params[steps.size()], body.yields[i + 1]);
    if (!step) return std::nullopt;
    steps.push_back(*step);
  }
  return steps;
}

class Skipper : public Rewriter {
 public:
  Skipper(const Kernel& kernel, const std::map<Value, Steps>& searches, int lanes)
      : Rewriter(kernel), searches_(searches), lanes_(lanes) {}

 private:
  Values advanced(Values state, const Steps& steps, Value passes) {
    for (std::size_t i = 0; i < state.size(); ++i) {
      const Scalar type = b.type(state[i]).scalar;
      if (steps[i] == 0) continue;
      state[i] = b.add(state[i], b.mul(b.cast(type, passes), b.integer(type, steps[i])));
    }
    return state;
  }

  /// How many of the next passes, up to one for each lane, come before the last.
  Value count_passes(const Inst& loop, const Values& state, const Steps& steps) {
    const Value count = b.variable(Scalar::i32);
    b.set(count, b.i32(lanes_));
    const Value lane = b.open({Scalar::i32})[0];
    const Values ahead = advanced(state, steps, lane);
    bind(loop.regions[0].params, ahead);
    stop_here_ = {.op = Op::accumulate, .combine = Combine::min, .args = {count, lane}};
    Value goes_on = rewrite_body(loop.regions[0])[0];
    stop_here_.reset();
    if (loop.op == Op::for_) {
      const Value end = map(loop.args[1]);
      const Value next = b.add(ahead[0], b.integer(b.type(end), 1));
      goes_on = b.bit_and(goes_on, b.bit_and(b.lt(ahead[0], end), b.ne(next, end)));
    }
    b.emit({.op = Op::accumulate,
            .combine = Combine::min,
            .args = {count, b.select(goes_on, b.i32(lanes_), lane)}});
    Inst group{.op = Op::lanes, .imm = lanes_, .args = {b.i32(0), b.i32(lanes_), b.boolean(true)}};
    group.regions.push_back(b.close());
    b.emit(std::move(group));
    return b.get(count);
  }

  void rewrite(Value v) override {
    if (old[v].op == Op::fail && stop_here_) return bind(v, b.emit(*stop_here_));
    const auto search = searches_.find(v);
    if (search == searches_.end()) return copy(v);
    const Steps& steps = search->second;
    const Inst& source = old[v];
    Inst loop = mapped(v);
    Values first = loop.args;
    if (source.op == Op::for_) first.erase(first.begin() + 1, first.begin() + 3);

    // The next group does not wait for this one's count, which is only needed once.
    first.push_back(b.i32(0));
    Values state = b.open(b.types(first));
    state.pop_back();
    const Value count = count_passes(source, state, steps);
    Values next = advanced(state, steps, b.i32(lanes_));
    next.insert(next.begin(), b.eq(count, b.i32(lanes_)));
    next.push_back(count);
    state = b.while_(first, b.close(next));
    const Value too_many = b.sub(state.back(), b.i32(lanes_));
    state.pop_back();
    state = advanced(state, steps, too_many);

    // The loop itself makes the last pass.
    if (source.op == Op::for_) state.insert(state.begin() + 1, {loop.args[1], loop.args[2]});
    loop.args = state;
    loop.regions.push_back(rewrite_block(source.regions[0]));
    bind(source.results,
         b.emit(std::move(loop), b.types({state.end() - std::ssize(source.results), state.end()})));
  }

  const std::map<Value, Steps>& searches_;
  int lanes_;
  std::optional<Inst> stop_here_;  // While looking ahead. A pass that fails is left to the loop.
};

}  // namespace

void skip_ahead(Kernel& kernel, const Target& target) {
  if (target.lanes == 1) return;
  std::map<Value, Steps> searches;
  for (const Value task : kernel.body.body) {
    const Block& body = kernel[task].regions[0];
    const double whole = analysis::run_time(kernel, body).count;
    walk(kernel, body, [&](Value v, const Inst& loop) {
      if (loop.op != Op::for_ && loop.op != Op::while_) return;
      auto steps = steps_of_search(kernel, loop);
      if (!steps) return;
      // The rest of the task loses its lanes, and so must be the smaller part.
      const double own = analysis::run_time(kernel, loop.regions[0]).count *
                         analysis::assumed_passes(kernel, loop);
      if (3 * own >= 2 * whole) searches[v] = std::move(*steps);
    });
  }
  if (searches.empty()) return;
  const int lanes = target.lanes != 0 ? target.lanes : target.vector_bits / 16;
  kernel = Skipper(kernel, searches, lanes).run();
}

}  // namespace ly::passes
