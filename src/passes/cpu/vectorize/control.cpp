#include <algorithm>
#include <bit>

#include "analysis/cost.h"
#include "analysis/indices.h"
#include "ir/views.h"
#include "passes/cpu/vectorize/vectorizer.h"

namespace ly::passes {

using namespace ir;

namespace {

/// A straight body up to this size is emitted twice: without a mask, and with one for the tail.
constexpr std::int64_t kLargestWithTail = 64;

bool is_straight(const Kernel& k, const Block& block) {
  return std::ranges::all_of(block.body, [&](Value v) {
    const Inst& inst = k[v];
    return !is_serial_loop(inst) && inst.op != Op::in_order && inst.op != Op::exclusive &&
           inst.op != Op::enqueue &&
           std::ranges::all_of(analysis::usual_regions(inst),
                               [&](const Block& region) { return is_straight(k, region); });
  });
}

/// Whether an arm costs at most `budget` cycles, and does no harm when no lane is live. A swap in a
/// local array is such an arm.
bool may_run_idle(const Kernel& k, const analysis::Shapes& shapes, const Block& arm, int budget) {
  return std::ranges::all_of(arm.body, [&](Value v) {
    const Inst& inst = k[v];
    budget -= info(inst.op).cost;
    const bool moves_vector = (inst.op == Op::get || inst.op == Op::set) &&
                              shapes[VariableAccess{inst}.variable()].varying &&
                              shapes[VariableAccess{inst}.index()].is_uniform();
    return budget >= 0 && (has(inst.op, Pure) || moves_vector);
  });
}

}  // namespace

void Vectorizer::widen_lanes(const Inst& loop) {
  const Lanes range{loop};
  lanes_ = range.width();
  const Block& body = loop.body();
  std::map<Value, Combine> totals;
  walk(old, body, [&](Value, const Inst& inst) {
    if (inst.op == Op::accumulate) totals.emplace(VariableAccess{inst}.variable(), inst.combine);
  });
  for (const auto& [total, combine] : totals) {
    const Type type = vector_of(old.type(total).scalar);
    variables_[total] = b.variable(type);
    b.set(variables_[total], b.constant(type, identity_of(combine, type.scalar)));
  }

  Value begin = map(range.begin());
  const Value end = map(range.end());
  const Value in_lockstep = map(range.in_lockstep());
  bypasses_caches_ = range.bypasses_caches() ? map(range.bypasses_caches()) : Value{};
  const Type index = b.type(begin);
  const Value width = b.integer(index, lanes_);
  const analysis::IndexAnalysis indices(out);
  const int aligned = std::min(indices.low_zeros(begin), indices.low_zeros(end));
  if (out.is_integer(in_lockstep, 1) &&
      aligned >= std::countr_zero(static_cast<unsigned>(lanes_))) {
    emit_groups(loop, begin, end, width, false);
  } else {
    if (is_straight(old, body) && analysis::code_size(old, body) <= kLargestWithTail) {
      const Value whole = b.bit_and(b.sub(b.max(end, begin), begin), b.integer(index, -lanes_));
      const Value split = b.select(in_lockstep, b.add(begin, whole), begin);
      emit_groups(loop, std::exchange(begin, split), split, width, false);
    }
    // When the run-time test fails, the same code runs with one lane at a time.
    emit_groups(loop, begin, end, b.select(in_lockstep, width, b.integer(index, 1)), true);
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
  bind(Lanes{loop}.index(), first);
  Value mask = b.integer(vector_of(Scalar::u1), 1);
  if (masked) {
    const Scalar length = integer_type(bit_width(index), false);
    const Value count = b.min(b.cast(length, b.sub(end, first)), b.cast(length, step));
    mask = b.lt(iota(Scalar::i32, 1), splat(b.cast(Scalar::i32, count)));
  }
  run_under(mask, loop.body());
  if (!is_single) b.for_({begin, end, step}, b.close({b.boolean(true)}));
}

void Vectorizer::run_under(Value mask, const Block& block) {
  if (block.body.empty()) return;
  const Value outer = std::exchange(mask_, mask);
  const analysis::Span around = masked_;
  const analysis::Span own{positions_[block.body.front()].first,
                           positions_[block.body.back()].last};
  if (mask != outer || !around.contains(own)) masked_ = own;
  for (const Value v : block.body) visit(v);
  masked_ = around;
  mask_ = outer;
}

Values Vectorizer::run_arm(Value mask, const Inst& branch, bool holds) {
  const Block& block = If{branch}.arm(holds);
  run_under(mask, block);
  Values yields;
  for (std::size_t i = 0; i < branch.results.size(); ++i) {
    yields.push_back(shaped_as(branch.results[i], block.yields[i]));
  }
  return yields;
}

// The first live lane decides a result that is not varying.
Values Vectorizer::run_rare_arm(const Inst& branch) {
  Values results = in_each_lane(If{branch}.then(), If{branch}.then().yields);
  const Value lane = b.emit({.op = Op::first_lane, .type = Scalar::i32, .args = {mask_}});
  for (std::size_t i = 0; i < results.size(); ++i) {
    const analysis::Shape shape = shapes_[branch.results[i]];
    if (shape.varying) continue;
    const Scalar type = old.type(branch.results[i]).scalar;
    results[i] = b.emit({.op = Op::extract, .type = type, .args = {results[i], lane}});
    if (shape.stride == 0) continue;
    results[i] = b.sub(results[i], b.mul(b.cast(type, lane), b.integer(type, shape.stride)));
  }
  return results;
}

void Vectorizer::widen_if(const Inst& branch) {
  if (shapes_[If{branch}.condition()].is_uniform()) {
    const bool is_vote = old[If{branch}.condition()].op == Op::some_lane;
    bind(branch.results,
         b.if_(
             map(If{branch}.condition()),
             [&] { return is_vote ? run_rare_arm(branch) : run_arm(mask_, branch, true); },
             [&] { return run_arm(mask_, branch, false); }, branch.flags));
    return;
  }
  const Value condition = wide(If{branch}.condition());
  const auto shaped_type = [&](Value v) {
    return shapes_[v].varying ? vector_of(old.type(v).scalar) : old.type(v);
  };
  // An arm's results take the place of `otherwise`'s in its own lanes.
  const auto run = [&](bool holds, const Values& otherwise) {
    const Block& arm = If{branch}.arm(holds);
    const Value mask = b.bit_and(mask_, holds ? condition : b.bit_not(condition));
    Values yields;
    const auto blended = [&] {
      yields = run_arm(mask, branch, holds);
      for (std::size_t i = 0; i < yields.size(); ++i) {
        const bool is_undefined = old[arm.yields[i]].op == Op::undef;
        if (is_undefined) {
          yields[i] = otherwise[i];
        } else if (b.type(yields[i]).is_vector()) {
          yields[i] = blend(mask, yields[i], otherwise[i]);
        }
      }
      return yields;
    };
    const std::uint8_t flags = holds ? branch.flags : 0;
    if (flags == 0 && may_run_idle(old, shapes_, arm, machine_.mask_test_cycles)) return blended();
    const Values merged = b.if_(any(mask), blended, [&] { return otherwise; }, flags);
    for (std::size_t i = 0; i < yields.size(); ++i) {
      if (merged[i] != yields[i]) arms_[merged[i]] = {yields[i], otherwise[i]};
    }
    return merged;
  };
  Values results;
  for (const Value result : branch.results) results.push_back(b.undef(shaped_type(result)));
  const bool first = If{branch}.then().body.empty();
  bind(branch.results, run(!first, run(first, results)));
}

void Vectorizer::widen_loop(Value v) {
  const Inst& loop = old[v];
  const Block& body = loop.body();
  const Loop source{loop};
  if (shapes_.diverges(loop)) {
    if (loop.op == Op::while_) {
      bind(loop.results, widen_divergent_loop(loop, mask_));
      return;
    }
    const For range{loop};
    const bool agree = shapes_[range.begin()].is_uniform() && shapes_[range.end()].is_uniform();
    const Value entering =
        agree ? mask_ : b.bit_and(mask_, b.lt(wide(range.begin()), wide(range.end())));
    const Value runs = agree ? b.lt(map(range.begin()), map(range.end())) : any(entering);
    const auto initial = [&] {
      Values values;
      for (const Value first : source.initial()) values.push_back(wide(first));
      return values;
    };
    bind(loop.results, b.if_(runs, [&] { return widen_divergent_loop(loop, entering); }, initial));
    return;
  }
  Inst result{.op = loop.op, .args = map(source.bounds())};
  const ValueSpan carried = source.carried();
  Values initial;
  for (std::size_t i = 0; i < carried.size(); ++i) {
    initial.push_back(shaped_as(carried[i], source.initial()[i]));
  }
  result.args.insert(result.args.end(), initial.begin(), initial.end());
  std::vector<Type> types = b.types(initial);
  if (loop.op == Op::for_) types.insert(types.begin(), old.type(For{loop}.index()));
  bind(body.params, b.open(types));
  run_under(mask_, body);
  Values yields = {map(source.continues())};
  for (std::size_t i = 0; i < carried.size(); ++i) {
    yields.push_back(shaped_as(carried[i], source.next()[i]));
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
  const Block& body = loop.body();
  const std::size_t counters = body.params.size() - loop.results.size();
  const Loop source{loop};
  Values initial;
  if (counters != 0) initial.push_back(shaped_as(For{loop}.index(), For{loop}.begin()));
  for (std::size_t i = 0; i < loop.results.size(); ++i) {
    initial.push_back(shaped_as(source.carried()[i], source.initial()[i]));
  }
  initial.push_back(entering);
  std::vector<std::size_t> kept_in;
  for (std::size_t i = 0; i < loop.results.size(); ++i) {
    const bool apart = uses_[loop.results[i]] != 0 && !shapes_[source.carried()[i]].varying;
    kept_in.push_back(apart ? initial.size() : counters + i);
    if (apart) initial.push_back(wide(source.initial()[i]));
  }

  const Values state = b.open(b.types(initial));
  const Value mask = state[body.params.size()];
  bind(body.params, state);
  run_under(mask, body);
  Values next = state;
  for (std::size_t i = 0; i < loop.results.size(); ++i) {
    next[counters + i] = shaped_as(source.carried()[i], source.next()[i]);
    if (uses_[loop.results[i]] == 0) continue;
    next[kept_in[i]] = blend(mask, wide(source.next()[i]), state[kept_in[i]]);
  }
  Value staying = b.bit_and(mask, wide(source.continues()));
  Value has_more = b.boolean(true);
  if (counters != 0) {
    const Value counter = For{loop}.index();
    const Value end = For{loop}.end();
    next[0] = b.add(state[0], shaped_as(counter, For{loop}.step()));
    bind(counter, next[0]);
    if (shapes_[counter].is_uniform() && shapes_[end].is_uniform()) {
      has_more = b.lt(next[0], map(end));
    } else {
      staying = b.bit_and(staying, b.lt(wide(counter), wide(end)));
    }
  }
  next[body.params.size()] = staying;
  next.insert(next.begin(), b.bit_and(has_more, any(staying)));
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
  const Block& body = exclusive.body();
  const Value lane = iota(Scalar::i32, 1);
  const Value key = b.select(mask_, wide(Exclusive{exclusive}.key()), b.bit_not(lane));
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
