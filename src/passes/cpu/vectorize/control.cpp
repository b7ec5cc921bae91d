#include <algorithm>
#include <bit>

#include "analysis/cost.h"
#include "passes/cpu/vectorize/vectorizer.h"

namespace ly::passes {

using namespace ir;

namespace {

/// A pure arm of up to this many cycles runs without asking whether any lane takes it.
constexpr int kUncheckedArm = 24;
/// A straight body up to this size is emitted twice: without a mask, and with one for the tail.
constexpr std::int64_t kLargestWithTail = 64;

/// How many of an integer's low bits are certainly zero.
int low_zeros(const Kernel& k, Value v, int depth = 0) {
  const Inst& inst = k[v];
  if (inst.op == Op::constant) return std::countr_zero(static_cast<Bits>(inst.imm));
  if (depth > 6 || inst.args.empty() || !is_integer(k.type(inst.args[0]).scalar)) return 0;
  const auto operand = [&](std::size_t i) { return low_zeros(k, inst.args[i], depth + 1); };
  switch (inst.op) {
    case Op::cast: return operand(0);
    case Op::mul: return operand(0) + operand(1);
    case Op::add:
    case Op::sub:
    case Op::min: return std::min(operand(0), operand(1));
    default: return 0;
  }
}

bool is_short_and_straight(const Kernel& k, const Block& body) {
  bool straight = true;
  walk(k, body, [&](Value, const Inst& inst) {
    straight &= inst.op != Op::for_ && inst.op != Op::while_ && inst.op != Op::in_order &&
                inst.op != Op::exclusive;
  });
  return straight && analysis::code_size(k, body) <= kLargestWithTail;
}

}  // namespace

void Vectorizer::widen_lanes(const Inst& loop) {
  lanes_ = static_cast<int>(loop.imm);
  const Block& body = loop.regions[0];
  std::map<Value, Combine> totals;
  walk(old, body, [&](Value, const Inst& inst) {
    if (inst.op == Op::accumulate) totals.emplace(inst.args[0], inst.combine);
  });
  for (const auto& [total, combine] : totals) {
    const Type type = vector_of(old.type(total).scalar);
    variables_[total] = b.variable(type);
    b.set(variables_[total], b.constant(type, identity_of(combine, type.scalar)));
  }

  Value begin = map(loop.args[0]);
  const Value end = map(loop.args[1]);
  const Value together = map(loop.args[2]);
  streams_ = loop.args.size() > 3 ? map(loop.args[3]) : Value{};
  const Type index = b.type(begin);
  const Value width = b.integer(index, lanes_);
  const int aligned = std::min(low_zeros(out, begin), low_zeros(out, end));
  if (out.is_integer(together, 1) && aligned >= std::countr_zero(static_cast<unsigned>(lanes_))) {
    emit_groups(loop, begin, end, width, false);
  } else {
    if (is_short_and_straight(old, body)) {
      const Value whole = b.bit_and(b.sub(b.max(end, begin), begin), b.integer(index, -lanes_));
      const Value split = b.select(together, b.add(begin, whole), begin);
      emit_groups(loop, std::exchange(begin, split), split, width, false);
    }
    // When the run-time test fails, the same code runs with one lane at a time.
    emit_groups(loop, begin, end, b.select(together, width, b.integer(index, 1)), true);
  }

  for (const auto& [total, combine] : totals) {
    const Value lanes = b.get(variables_[total]);
    const Value sum =
        b.emit({.op = Op::reduce, .type = old.type(total), .combine = combine, .args = {lanes}});
    b.emit({.op = Op::accumulate, .combine = combine, .args = {map(total), sum}});
  }
  variables_.clear();
}

void Vectorizer::emit_groups(const Inst& loop, Value begin, Value end, Value step, bool masked) {
  const Scalar index = b.type(begin).scalar;
  if (out.is_integer(b.le(end, begin), 1)) return;
  // A single group needs no loop, and its index and masks are then constants.
  const bool is_single = out.integer(begin) && out.is_integer(b.le(b.sub(end, begin), step), 1);
  const Value first = is_single ? begin : b.open({index})[0];
  bind(loop.regions[0].params[0], first);
  Value mask = b.integer(vector_of(Scalar::u1), 1);
  if (masked) {
    const Scalar length = integer_type(bit_width(index), false);
    const Value count = b.min(b.cast(length, b.sub(end, first)), b.cast(length, step));
    mask = b.lt(iota(Scalar::i32, 1), splat(b.cast(Scalar::i32, count)));
  }
  run_under(mask, loop.regions[0]);
  if (!is_single) b.for_({begin, end, step}, b.close({b.boolean(true)}));
}

void Vectorizer::run_under(Value mask, const Block& block) {
  const Value outer = std::exchange(mask_, mask);
  for (const Value v : block.body) visit(v);
  mask_ = outer;
}

Values Vectorizer::run_arm(Value mask, const Inst& branch, std::size_t arm) {
  const Block& block = branch.regions[arm];
  run_under(mask, block);
  Values yields;
  for (std::size_t i = 0; i < branch.results.size(); ++i) {
    yields.push_back(shaped_as(branch.results[i], block.yields[i]));
  }
  return yields;
}

void Vectorizer::widen_if(const Inst& branch) {
  if (shapes_[branch.args[0]].is_uniform()) {
    bind(branch.results, b.if_(
                             map(branch.args[0]), [&] { return run_arm(mask_, branch, 0); },
                             [&] { return run_arm(mask_, branch, 1); }, branch.flags));
    return;
  }
  const Value condition = wide(branch.args[0]);
  const auto shaped_type = [&](Value v) {
    return shapes_[v].varying ? vector_of(old.type(v).scalar) : old.type(v);
  };
  // An arm's results take the place of `otherwise`'s in its own lanes.
  const auto run = [&](std::size_t arm, const Values& otherwise) {
    const Value mask = b.bit_and(mask_, arm == 0 ? condition : b.bit_not(condition));
    Values yields;
    const auto blended = [&] {
      yields = run_arm(mask, branch, arm);
      for (std::size_t i = 0; i < yields.size(); ++i) {
        const bool is_undefined = old[branch.regions[arm].yields[i]].op == Op::undef;
        if (is_undefined) {
          yields[i] = otherwise[i];
        } else if (b.type(yields[i]).is_vector()) {
          yields[i] = blend(mask, yields[i], otherwise[i]);
        }
      }
      return yields;
    };
    const std::uint8_t flags = arm == 0 ? branch.flags : 0;
    if (flags == 0 && analysis::is_cheap_and_pure(old, branch.regions[arm], kUncheckedArm)) {
      return blended();
    }
    const Values merged = b.if_(any(mask), blended, [&] { return otherwise; }, flags);
    for (std::size_t i = 0; i < yields.size(); ++i) {
      if (merged[i] != yields[i]) arms_[merged[i]] = {yields[i], otherwise[i]};
    }
    return merged;
  };
  Values results;
  for (const Value result : branch.results) results.push_back(b.undef(shaped_type(result)));
  const std::size_t first = branch.regions[0].body.empty() ? 0 : 1;
  bind(branch.results, run(1 - first, run(first, results)));
}

void Vectorizer::widen_loop(Value v) {
  const Inst& loop = old[v];
  const Block& body = loop.regions[0];
  const std::size_t bounds = loop.args.size() - loop.results.size();
  if (shapes_.diverges(loop)) {
    if (loop.op == Op::while_) {
      bind(loop.results, widen_divergent_loop(loop, mask_));
      return;
    }
    const Value entering = b.bit_and(mask_, b.lt(wide(loop.args[0]), wide(loop.args[1])));
    const auto initial = [&] {
      Values values;
      for (std::size_t i = bounds; i < loop.args.size(); ++i) values.push_back(wide(loop.args[i]));
      return values;
    };
    bind(loop.results,
         b.if_(any(entering), [&] { return widen_divergent_loop(loop, entering); }, initial));
    return;
  }
  Inst result{.op = loop.op,
              .args = map(Values(loop.args.begin(), loop.args.end() - std::ssize(loop.results)))};
  const Values carried(body.params.end() - std::ssize(loop.results), body.params.end());
  Values initial;
  for (std::size_t i = 0; i < carried.size(); ++i) {
    initial.push_back(shaped_as(carried[i], loop.args[bounds + i]));
  }
  result.args.insert(result.args.end(), initial.begin(), initial.end());
  std::vector<Type> types = b.types(initial);
  if (loop.op == Op::for_) types.insert(types.begin(), old.type(body.params[0]));
  bind(body.params, b.open(types));
  run_under(mask_, body);
  Values yields = {map(body.yields[0])};
  for (std::size_t i = 0; i < carried.size(); ++i) {
    yields.push_back(shaped_as(carried[i], body.yields[i + 1]));
  }
  result.regions.push_back(b.close(yields));
  const Values results = b.emit(std::move(result), b.types(initial));
  for (std::size_t i = 0; i < carried.size(); ++i) {
    const bool widens = shapes_[loop.results[i]].varying && !shapes_[carried[i]].varying;
    bind(carried[i], results[i]);
    bind(loop.results[i], widens ? wide(carried[i]) : results[i]);
  }
}

// The new loop carries the old parameters, the mask, and a vector for each used result whose
// parameter is not one: each lane's value from when it left.
Values Vectorizer::widen_divergent_loop(const Inst& loop, Value entering) {
  const Block& body = loop.regions[0];
  const std::size_t counters = body.params.size() - loop.results.size();
  const std::size_t bounds = loop.args.size() - loop.results.size();
  Values initial;
  if (counters != 0) initial.push_back(shaped_as(body.params[0], loop.args[0]));
  for (std::size_t i = 0; i < loop.results.size(); ++i) {
    initial.push_back(shaped_as(body.params[counters + i], loop.args[bounds + i]));
  }
  initial.push_back(entering);
  std::vector<std::size_t> kept_in;
  for (std::size_t i = 0; i < loop.results.size(); ++i) {
    const bool apart = uses_[loop.results[i]] != 0 && !shapes_[body.params[counters + i]].varying;
    kept_in.push_back(apart ? initial.size() : counters + i);
    if (apart) initial.push_back(wide(loop.args[bounds + i]));
  }

  const Values state = b.open(b.types(initial));
  const Value mask = state[body.params.size()];
  bind(body.params, state);
  run_under(mask, body);
  Values next = state;
  for (std::size_t i = 0; i < loop.results.size(); ++i) {
    next[counters + i] = shaped_as(body.params[counters + i], body.yields[i + 1]);
    if (uses_[loop.results[i]] == 0) continue;
    next[kept_in[i]] = blend(mask, wide(body.yields[i + 1]), state[kept_in[i]]);
  }
  Value staying = b.bit_and(mask, wide(body.yields[0]));
  if (counters != 0) {
    const Value counter = body.params[0];
    next[0] = b.add(state[0], shaped_as(counter, loop.args[2]));
    bind(counter, next[0]);
    const bool uniform = shapes_[counter].is_uniform() && shapes_[loop.args[1]].is_uniform();
    staying = b.bit_and(staying, uniform ? splat(b.lt(next[0], map(loop.args[1])))
                                         : b.lt(wide(counter), wide(loop.args[1])));
  }
  next[body.params.size()] = staying;
  next.insert(next.begin(), any(staying));
  const Values last = b.while_(initial, b.close(next));

  Values results;
  for (std::size_t i = 0; i < loop.results.size(); ++i) {
    const bool is_used = uses_[loop.results[i]] != 0;
    results.push_back(is_used ? last[kept_in[i]]
                              : b.undef(vector_of(old.type(loop.results[i]).scalar)));
  }
  return results;
}

void Vectorizer::widen_exclusive(const Inst& exclusive) {
  const Block& body = exclusive.regions[0];
  const Value lane = iota(Scalar::i32, 1);
  const Value key = b.select(mask_, wide(exclusive.args[0]), b.bit_not(lane));
  Value repeated = b.integer(vector_of(Scalar::u1), 0);
  for (int by = 1; by <= lanes_ / 2; ++by)
    repeated = b.bit_or(repeated, b.eq(key, rotate(key, by)));
  const Value take_turns = any(repeated);

  Values initial = {mask_};
  for (const Value result : exclusive.results) {
    initial.push_back(b.undef(vector_of(old.type(result).scalar)));
  }
  Values state = b.open(b.types(initial));
  const Value first = b.emit({.op = Op::first_lane, .type = Scalar::i32, .args = {state[0]}});
  const Value mask = b.select(take_turns, b.eq(lane, splat(first)), state[0]);
  run_under(mask, body);
  state[0] = b.bit_and(state[0], b.bit_not(mask));
  for (std::size_t i = 0; i < body.yields.size(); ++i) {
    state[i + 1] = b.select(mask, wide(body.yields[i]), state[i + 1]);
  }
  state.insert(state.begin(), any(state[0]));
  const Values last = b.while_(initial, b.close(state));
  bind(exclusive.results, {last.begin() + 1, last.end()});
}

}  // namespace ly::passes
