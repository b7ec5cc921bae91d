#include "passes/cpu/schedule/blocker.h"

#include <algorithm>
#include <set>
#include <utility>

#include "ir/views.h"

namespace ly::passes {

using namespace ir;

Values Blocker::emit_iteration(Value loop, Value index, const Values& carried) {
  const For source{old[loop]};
  bind(source.index(), index);
  bind(source.carried(), carried);
  rewrite_body(old[loop].body());
  return map(source.next());
}

Values Blocker::emit_loop(Value begin, Value end, int step, const Values& carried,
                          const std::function<Values(Value, Values)>& emit_body) {
  Values args = {begin, end, b.integer(b.type(begin), step)};
  args.insert(args.end(), carried.begin(), carried.end());
  const Values params = b.open(b.types(ValueSpan(args).subspan(2)));
  Values next = emit_body(params[0], {params.begin() + 1, params.end()});
  next.insert(next.begin(), b.boolean(true));
  return b.for_(args, b.close(next));
}

// These loads only come on top of the body's own. `forward_memory` lets each stand for its twin,
// unless a store may lie between them.
void Blocker::read_early(Value loop, Value index) {
  std::set<Value> known = {For{old[loop]}.index()};
  bind(For{old[loop]}.index(), index);
  const auto is_known = [&](Value v) {
    return known.contains(v) || !facts_.positions.is_inside(v, loop);
  };
  for (const Value v : old[loop].body().body) {
    const Inst& inst = old[v];
    if (has(inst.op, Pure) && is_integer(inst.type.scalar) &&
        std::ranges::all_of(inst.args, is_known)) {
      visit(v);
      known.insert(v);
    } else if ((inst.op == Op::load || inst.op == Op::atomic) && old.array_of(inst).level < 0 &&
               (inst.flags & Indivisible) == 0 &&
               std::ranges::all_of(ElementAccess{inst}.indices(), is_known)) {
      const std::uint32_t around = std::exchange(b.location, inst.location);
      b.emit({.op = Op::load,
              .type = inst.type,
              .in_bounds = inst.in_bounds,
              .imm = inst.imm,
              .args = map(ElementAccess{inst}.indices())});
      b.location = around;
    }
  }
}

Values Blocker::emit_block(Value loop, Value first, int block, Values carried) {
  const auto index = [&](int k) { return b.add(first, b.integer(b.type(first), k)); };
  is_in_block_ = true;
  for (int k = 0; k < block; ++k) read_early(loop, index(k));
  for (int k = 0; k < block; ++k) carried = emit_iteration(loop, index(k), carried);
  is_in_block_ = false;
  return carried;
}

void Blocker::emit_in_blocks(Value loop, int block) {
  const For source{old[loop]};
  const Value begin = map(source.begin());
  const Value end = map(source.end());
  const Value whole = b.bit_and(length_of(begin, end), b.i64(-block));
  const Value rest = b.add(begin, b.cast(b.type(begin).scalar, whole));
  const Values so_far =
      emit_loop(begin, rest, block, map(source.initial()), [&](Value first, Values carried) {
        return emit_block(loop, first, block, std::move(carried));
      });
  bind(old[loop].results, emit_loop(rest, end, 1, so_far, [&](Value index, const Values& carried) {
         return emit_iteration(loop, index, carried);
       }));
}

// Time is the first lane's index. Lanes join one after another, run together in blocks, and then
// leave. The first and the last stage share their code, as two rounds with the blocks between them.
void Blocker::emit_with_lag(Value loop, const LoopSchedule& schedule, Value lane) {
  if (schedule.lag == 0) return emit_in_blocks(loop, schedule.block);
  const For source{old[loop]};
  const Value begin = map(source.begin());
  const Value end = map(source.end());
  const Value delay = b.mul(lane, b.i32(schedule.lag));
  const Value longest_delay = b.i32(std::int64_t{schedule.lanes - 1} * schedule.lag);
  const Value joined = b.add(begin, longest_delay);
  const Value whole = b.bit_and(length_of(joined, end), b.i64(-schedule.block));
  const Value parting = b.add(joined, b.cast(Scalar::i32, whole));

  const auto step = [&](Value time, Values carried) {
    const Value index = b.sub(time, delay);
    return b.if_(
        b.bit_and(b.le(begin, index), b.lt(index, end)),
        [&] { return emit_iteration(loop, index, carried); }, [&] { return carried; });
  };
  const auto block = [&](Value time, Values carried) {
    return emit_block(loop, b.sub(time, delay), schedule.block, std::move(carried));
  };
  const auto round = [&](Value number, const Values& carried) {
    const Value is_first = b.eq(number, b.i32(0));
    const Values so_far =
        emit_loop(b.select(is_first, begin, parting),
                  b.select(is_first, joined, b.add(end, longest_delay)), 1, carried, step);
    return emit_loop(joined, b.select(is_first, parting, joined), schedule.block, so_far, block);
  };
  bind(old[loop].results, emit_loop(b.i32(0), b.i32(2), 1, map(source.initial()), round));
}

bool Blocker::rewrite_in_block(Value v) {
  const Inst& inst = old[v];
  if (!is_in_block_ || (inst.type != Scalar::i32 && inst.type != Scalar::i64)) return false;
  const auto split = [&](Value operand) -> std::pair<Value, Value> {
    const Value whole = map(operand);
    const Value zero = b.integer(inst.type, 0);
    if (out.integer(whole)) return {zero, whole};
    if (out[whole].op != Op::add || !out.integer(Binary{out[whole]}.rhs())) return {whole, zero};
    return {Binary{out[whole]}.lhs(), Binary{out[whole]}.rhs()};
  };
  if (inst.op == Op::neg) {
    const auto [x, shift] = split(Unary{inst}.operand());
    bind(v, b.add(b.unary(Op::neg, x), b.unary(Op::neg, shift)));
  } else if (inst.op == Op::add || inst.op == Op::sub) {
    const auto [x, x_shift] = split(Binary{inst}.lhs());
    const auto [y, y_shift] = split(Binary{inst}.rhs());
    bind(v, b.add(b.binary(inst.op, x, y), b.binary(inst.op, x_shift, y_shift)));
  } else if (inst.op == Op::mul && old.integer(Binary{inst}.rhs())) {
    const auto [x, shift] = split(Binary{inst}.lhs());
    const Value factor = map(Binary{inst}.rhs());
    bind(v, b.add(b.mul(x, factor), b.mul(shift, factor)));
  } else {
    return false;
  }
  return true;
}

}  // namespace ly::passes
