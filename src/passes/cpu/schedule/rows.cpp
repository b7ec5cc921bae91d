#include "passes/cpu/schedule/rows.h"

#include <utility>

#include "ir/views.h"

namespace ly::passes {

using namespace ir;

Rows::Rows(Builder& b, MapValue map, TaskAnalysis& task, Value loop, const LoopSchedule& schedule,
           Value iterations)
    : b_(b),
      map_(std::move(map)),
      loop_(loop),
      index_(task.summary(loop).indices[schedule.axis]),
      schedule_(schedule),
      // In a deterministic run, an address must not decide which lane adds what to a total.
      may_peel_(!task.target.deterministic) {
  if (schedule.lanes == 1) return;
  if (const auto& front = schedule.is_wavefront ? task.wavefront(loop) : std::nullopt) {
    const For columns{task.kernel[front->columns]};
    const Value begin = b.cast(Scalar::i64, map_(columns.begin()));
    const Value end = b.cast(Scalar::i64, map_(columns.end()));
    // Lanes that wait have an index beyond the loop's, which must not overflow.
    const std::int64_t farthest = INT32_MAX - kMostLanes * kLongestLag;
    tests_hold_ = b.bit_and(b.le(b.i64(schedule.shortest), b.sub(end, begin)),
                            b.bit_and(b.lt(b.i64(-farthest), begin), b.lt(end, b.i64(farthest))));
    return;
  }
  tests_hold_ = tests_hold(b, task.plan(loop).tests, map_);
  if (schedule.tests_groups && !b.kernel().is_integer(tests_hold_, 1)) {
    if (const auto& tests = task.group_tests(loop, schedule)) group_tests_ = &*tests;
  }
  if (!schedule.is_non_temporal) return;
  NonTemporalStores stores(task.summary(loop), schedule.axis, task.effects, task.target.machine);
  const Value is_large = stores.outgrow_caches(b, iterations);
  if (b.kernel().is_integer(is_large, 0)) return;
  bypasses_caches_ = is_large;
  stores_.emplace(std::move(stores));
}

void Rows::emit(Value begin, Value end, const EmitIteration& emit_iteration) {
  const Row row{begin, end, emit_iteration};
  if (schedule_.lanes == 1) {
    Value rest = begin;
    if (schedule_.unroll > 1) {
      rest = advanced(row, begin, b_.bit_and(length_of(row, begin), b_.i64(-schedule_.unroll)));
      emit_scalar({begin, rest, emit_iteration}, schedule_.unroll);
    }
    emit_scalar({rest, end, emit_iteration}, 1);
  } else if (schedule_.is_wavefront) {
    emit_wavefront(row);
  } else if (schedule_.shortest == 0) {
    emit_vector(row);
  } else {
    const auto scalar = [&] {
      emit_scalar(row, 1);
      return Values{};
    };
    b_.if_(b_.lt(length_of(row, begin), b_.i64(schedule_.shortest)), scalar, [&] {
      emit_vector(row);
      return Values{};
    });
  }
}

void Rows::emit_vector(const Row& row) {
  if (stores_ && may_peel_) {
    emit_in_stretches(row, stores_->iterations_before_line(b_, map_with(index_, row.begin)));
  } else if (group_tests_ != nullptr) {
    emit_in_stretches(row, {});
  } else {
    emit_with_fallback(row, tests_hold_);
  }
}

// Only whole groups get lanes, so that most of their steps need no mask.
void Rows::emit_wavefront(const Row& row) {
  const Value whole = b_.bit_and(length_of(row, row.begin), b_.i64(-schedule_.lanes));
  const Value rest = advanced(row, row.begin, b_.select(tests_hold_, whole, b_.i64(0)));
  const Value top = b_.open({Scalar::i32})[0];
  const EmitIteration emit_lane = [&](Value lane, bool) {
    lane_ = lane;
    row.emit_iteration(b_.add(top, lane), true);
    lane_ = {};
  };
  emit_lanes({b_.i32(0), b_.i32(schedule_.lanes), emit_lane}, b_.boolean(true));
  b_.for_({row.begin, rest, b_.i32(schedule_.lanes)}, b_.close({b_.boolean(true)}));
  emit_scalar({rest, row.end, row.emit_iteration}, 1);
}

MapValue Rows::map_with(Value from, Value to) const {
  return [this, from, to](Value v) { return v == from ? to : map_(v); };
}

Value Rows::length_of(const Row& row, Value from) {
  return b_.sub(b_.cast(Scalar::i64, b_.max(row.end, from)), b_.cast(Scalar::i64, from));
}

Value Rows::advanced(const Row& row, Value from, Value count) {
  return b_.add(from, b_.cast(b_.type(from).scalar, b_.min(count, length_of(row, from))));
}

void Rows::emit_scalar(const Row& row, int unroll) {
  const Type type = b_.type(row.begin);
  const Value first = b_.open({type})[0];
  for (int copy = 0; copy < unroll; ++copy) {
    row.emit_iteration(b_.add(first, b_.integer(type, copy)), false);
  }
  b_.for_({row.begin, row.end, b_.integer(type, unroll)}, b_.close({b_.boolean(true)}));
}

void Rows::emit_lanes(const Row& row, Value in_lockstep) {
  row.emit_iteration(b_.open({b_.type(row.begin)})[0], true);
  Inst loop{.op = Op::lanes, .imm = schedule_.lanes, .args = {row.begin, row.end, in_lockstep}};
  if (bypasses_caches_) loop.args.push_back(bypasses_caches_);
  loop.regions.push_back(b_.close());
  b_.emit(std::move(loop));
}

void Rows::emit_with_fallback(const Row& row, Value in_lockstep) {
  if (!schedule_.has_scalar_fallback || b_.kernel().is_integer(in_lockstep, 1)) {
    return emit_lanes(row, in_lockstep);
  }
  b_.when(b_.bit_not(in_lockstep), [&] { emit_scalar(row, 1); }, Unlikely);
  emit_lanes({row.begin, b_.select(in_lockstep, row.end, row.begin), row.emit_iteration},
             b_.boolean(true));
}

// One copy of the body serves all stretches of a row: the `peeled` iterations before the first
// cache line, and then the rest, or a group of lanes at a time if the loop's tests have failed.
void Rows::emit_in_stretches(const Row& row, Value peeled) {
  const auto end_of_stretch = [&](Value begin, Value wanted) {
    if (group_tests_ == nullptr) return wanted;
    return b_.select(tests_hold_, wanted, advanced(row, begin, b_.i64(schedule_.lanes)));
  };
  Value first_end = row.end;
  if (peeled) {
    const Value peels = b_.bit_and(bypasses_caches_, b_.ne(peeled, b_.i64(0)));
    first_end = b_.select(peels, advanced(row, row.begin, peeled), row.end);
  }
  const Values first = {row.begin, end_of_stretch(row.begin, first_end)};
  const Values bounds = b_.open(b_.types(first));
  const Row stretch{bounds[0], bounds[1], row.emit_iteration};
  Value in_lockstep = tests_hold_;
  if (group_tests_ != nullptr) {
    const auto test_group = [&] {
      return Values{tests_hold(b_, *group_tests_, map_with(loop_, stretch.begin))};
    };
    in_lockstep = b_.if_(
        b_.bit_not(tests_hold_), test_group, [&] { return Values{tests_hold_}; }, Unlikely)[0];
  }
  emit_with_fallback(stretch, in_lockstep);
  const Value next = stretch.end;
  b_.while_(first, b_.close({b_.lt(next, row.end), next, end_of_stretch(next, row.end)}));
}

}  // namespace ly::passes
