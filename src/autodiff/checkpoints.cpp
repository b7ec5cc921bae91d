// Binomial checkpointing (Griewank, 1992). With s checkpoints, and no iteration repeated more than
// r times, C(s + r, r) iterations can be undone: 64 checkpoints serve 2,145 iterations with r = 2,
// and 11 million with r = 5. The checkpoints stay in the nearest cache, and nothing is allocated.

#include "autodiff/checkpoints.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace ly::autodiff {
namespace {

using namespace ir;

// The scalars that all checkpoints of a loop may take, unless that leaves too few or too many.
constexpr std::int64_t kScalarBudget = 512;
constexpr std::int64_t kFewestCheckpoints = 12;
constexpr std::int64_t kMostCheckpoints = 64;

/// `body(index, carried)` returns the next carried values.
template <class Body>
Values repeat(Builder& b, Value begin, Value end, const Values& initial, const Body& body) {
  std::vector<Type> types = b.types(initial);
  types.insert(types.begin(), b.type(begin));
  const Values params = b.open(types);
  Values yields = body(params[0], Values(params.begin() + 1, params.end()));
  yields.insert(yields.begin(), b.boolean(true));
  Values operands = {begin, end, b.integer(b.type(begin), 1)};
  operands.insert(operands.end(), initial.begin(), initial.end());
  return b.for_(std::move(operands), b.close(std::move(yields)));
}

/// `body(carried)` returns whether to go on, and the next carried values. It runs if `enters`.
template <class Body>
Values repeat_while(Builder& b, Value enters, const Values& initial, const Body& body) {
  const auto run = [&] { return b.while_(initial, b.close(body(b.open(b.types(initial))))); };
  return b.if_(enters, run, [&] { return initial; });
}

/// Room for several states.
class Store {
 public:
  /// `put` and `get` also save and restore the contents of `whole`.
  Store(Builder& b, const Values& like, std::int64_t count, const Values& whole = {}) : b_(b) {
    for (const Value v : like) variables_.push_back(b.variable(b.type(v), count));
    for (const Value v : whole) copies_.emplace_back(v, b.variable(b.type(v), count * b[v].imm));
  }

  void put(Value slot, const Values& state) const {
    for (std::size_t k = 0; k < state.size(); ++k) b_.set(variables_[k], slot, state[k]);
    for (const auto& [variable, copies] : copies_) {
      for_each_cell(b_, variable, [&](Value cell) {
        b_.set(copies, place(variable, slot, cell), b_.get(variable, cell));
      });
    }
  }

  Values get(Value slot) const {
    for (const auto& [variable, copies] : copies_) {
      for_each_cell(b_, variable, [&](Value cell) {
        b_.set(variable, cell, b_.get(copies, place(variable, slot, cell)));
      });
    }
    Values state;
    for (const Value variable : variables_) state.push_back(b_.get(variable, slot));
    return state;
  }

 private:
  Value place(Value variable, Value slot, Value cell) const {
    return b_.add(b_.mul(slot, b_.i32(b_[variable].imm)), cell);
  }

  Builder& b_;
  Values variables_;
  std::vector<std::pair<Value, Value>> copies_;
};

/// `body(iteration, carried)` for each iteration from the last to the first.
template <class Body>
void count_down(Builder& b, Value iterations, const Values& initial, const Body& body) {
  const Value last = b.sub(iterations, b.integer(b.type(iterations), 1));
  repeat(b, b.integer(b.type(iterations), 0), iterations, initial,
         [&](Value done, const Values& carried) { return body(b.sub(last, done), carried); });
}

void keep_every_state(Builder& b, const Recurrence& loop, std::int64_t iterations) {
  const Type type = b.type(loop.iterations);
  const Store store(b, loop.initial, iterations, loop.variables);
  store.put(b.i32(0), loop.initial);
  repeat(b, b.integer(type, 0), b.integer(type, iterations - 1), loop.initial,
         [&](Value iteration, const Values& state) {
           Values next = loop.advance(iteration, state);
           store.put(b.add(b.cast(Scalar::i32, iteration), b.i32(1)), next);
           return next;
         });
  count_down(b, loop.iterations, {}, [&](Value iteration, const Values&) {
    loop.undo(iteration, store.get(b.cast(Scalar::i32, iteration)));
    return Values{};
  });
}

/// How far to go from a checkpoint before making the next, when `ahead` iterations follow its own
/// and `spare` more checkpoints can be made. Any answer from 1 to `ahead` is right, so floats will
/// do, as long as the last checkpoint goes all the way.
Value stride(Builder& b, Value ahead, Value spare) {
  const Type type = b.type(ahead);
  const Value one = b.integer(type, 1);
  const auto binomial = [&] {
    const Value unit = b.real(Scalar::f32, 1);
    const Value s = b.cast(Scalar::f32, spare);
    const Value length = b.add(b.cast(Scalar::f32, ahead), unit);
    // The least r with C(s + r, r) >= length, and C(s + r - 1, r - 1).
    const Values at = b.open({Scalar::f32, Scalar::f32});
    const Value reach = b.div(b.mul(at[1], b.add(s, at[0])), at[0]);
    const Value goes_on = b.lt(reach, length);
    const Values found =
        b.while_({unit, unit}, b.close({goes_on, b.select(goes_on, b.add(at[0], unit), at[0]),
                                        b.select(goes_on, reach, at[1])}));
    const Value with_one_fewer = b.div(b.mul(found[1], s), b.add(s, b.sub(found[0], unit)));
    const Value best = b.unary(Op::rint, b.min(found[1], b.sub(length, with_one_fewer)));
    const Value clamped = b.min(b.max(b.cast(type.scalar, best), one), ahead);
    return Values{b.select(b.eq(spare, b.i32(1)), ahead, clamped)};
  };
  const Value all_fit = b.le(ahead, b.cast(type.scalar, spare));
  return b.if_(all_fit, [&] { return Values{one}; }, binomial)[0];
}

// The checkpoints are a stack, each with the number of the iteration that it comes before.
void keep_checkpoints(Builder& b, const Recurrence& loop, std::int64_t checkpoints) {
  const Store states(b, loop.initial, checkpoints + 1, loop.variables);
  const Store numbers(b, {loop.iterations}, checkpoints + 1);
  states.put(b.i32(0), loop.initial);
  numbers.put(b.i32(0), {b.integer(b.type(loop.iterations), 0)});
  count_down(b, loop.iterations, {b.i32(0)}, [&](Value wanted, const Values& stack) {
    const Value reached = numbers.get(stack[0])[0];
    const auto push = [&](const Values& carried) {
      const Value top = carried[0];
      const Value from = carried[1];
      const Value to = b.add(from, stride(b, b.sub(wanted, from), b.sub(b.i32(checkpoints), top)));
      const Value above = b.add(top, b.i32(1));
      states.put(above, repeat(b, from, to, states.get(top), loop.advance));
      numbers.put(above, {to});
      return Values{b.lt(to, wanted), above, to};
    };
    const Value top = repeat_while(b, b.lt(reached, wanted), {stack[0], reached}, push)[0];
    loop.undo(wanted, states.get(top));
    return Values{b.sub(top, b.i32(1))};
  });
}

}  // namespace

void for_each_cell(Builder& b, Value variable, const std::function<void(Value)>& body) {
  repeat(b, b.i32(0), b.i32(b[variable].imm), {}, [&](Value cell, const Values&) {
    body(cell);
    return Values{};
  });
}

void undo_iterations(Builder& b, const Recurrence& loop) {
  const auto known = b.kernel().integer(loop.iterations);
  if (known == 0) return;
  std::int64_t scalars = std::ssize(loop.initial);
  for (const Value variable : loop.variables) scalars += b[variable].imm;
  if (scalars == 0) {
    count_down(b, loop.iterations, {}, [&](Value iteration, const Values&) {
      loop.undo(iteration, {});
      return Values{};
    });
    return;
  }
  const std::int64_t checkpoints =
      std::clamp(kScalarBudget / scalars, kFewestCheckpoints, kMostCheckpoints);
  if (known && *known <= checkpoints) {
    keep_every_state(b, loop, *known);
  } else {
    keep_checkpoints(b, loop, checkpoints);
  }
}

}  // namespace ly::autodiff
