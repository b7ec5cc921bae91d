#include "passes/cpu/schedule/tiler.h"

#include <algorithm>
#include <utility>

#include "ir/views.h"

namespace ly::passes {

using namespace ir;

namespace {

/// Counts of entries stop here, far beyond any panel, so that their products cannot overflow.
constexpr std::int64_t kMostEntries = 1 << 24;

/// Where inner loops make an iteration long, it may overfill the panel by this factor.
constexpr int kSpareRoom = 4;
/// With so many unused entries at its end, one clamp keeps all of an iteration inside the panel.
constexpr int kMargin = 64;

int room_in_panel(const Kernel& k, const Tile& tile, const TileSchedule& schedule) {
  const auto is_nest = [&](Value sum) { return has_loops(k, k[sum].body()); };
  return schedule.panel * (std::ranges::any_of(tile.sums, is_nest) ? kSpareRoom : 1);
}

}  // namespace

Value Tiler::length_of(Value begin, Value end) {
  return b.sub(b.cast(Scalar::i64, b.max(end, begin)), b.cast(Scalar::i64, begin));
}

// The panel.

Value Tiler::entries_of(const Tile& tile, const Block& block) {
  Value count = b.i64(0);
  for (const Value v : block.body) count = b.add(count, entries_of(tile, v));
  return b.min(count, b.i64(kMostEntries));
}

Value Tiler::entries_of(const Tile& tile, Value v) {
  if (tile.packed.contains(v)) return b.i64(std::ssize(defined_by(old, v)));
  Value count = b.i64(0);
  for (const Block& region : old[v].regions) count = b.add(count, entries_of(tile, region));
  if (old[v].op != Op::for_ || out.is_integer(count, 0)) return count;
  const Value length = length_of(map(For{old[v]}.begin()), map(For{old[v]}.end()));
  const Value is_short = b.lt(b.cast(Scalar::u64, length), b.integer(Scalar::u64, kMostEntries));
  return b.mul(count, b.select(is_short, length, b.i64(kMostEntries)));
}

Value Tiler::panels_suffice(const Tile& tile, const TileSchedule& schedule) {
  const Value room = b.i64(room_in_panel(old, tile, schedule));
  Value fits = b.boolean(true);
  for (const Value sum : tile.sums) {
    fits = b.bit_and(fits, b.le(entries_of(tile, old[sum].body()), room));
  }
  return fits;
}

// Strips.

void Tiler::emit_strips(const Tile& tile, const TileSchedule& schedule) {
  const For rows{old[tile.loop]};
  const Scalar type = old.type(rows.index()).scalar;
  const Value length = length_of(map(rows.begin()), map(rows.end()));
  Values args = {b.i64(0), length, b.i64(schedule.strip)};
  for (const Value first : rows.initial()) args.push_back(map(first));
  const Values params = b.open(b.types(ValueSpan(args).subspan(2)));
  const auto row_at = [&](Value place) { return b.add(map(rows.begin()), b.cast(type, place)); };
  const Value bottom = row_at(b.min(b.add(params[0], b.i64(schedule.strip)), length));
  Values next =
      emit_strip(tile, schedule, row_at(params[0]), bottom, {params.begin() + 1, params.end()});
  next.insert(next.begin(), b.boolean(true));
  bind(old[tile.loop].results, b.for_(args, b.close(next)));
}

Values Tiler::emit_strip(const Tile& tile, const TileSchedule& schedule, Value top, Value bottom,
                         const Values& initial) {
  OpenStrip strip{tile, schedule, top, b.cast(Scalar::i32, b.sub(bottom, top))};
  strip_ = &strip;
  for (const Value sum : tile.sums) run_ahead(sum);

  const Inst& rows = old[tile.loop];
  Values args = {top, bottom, b.integer(b.type(top), 1)};
  args.insert(args.end(), initial.begin(), initial.end());
  const Values params = b.open(b.types(ValueSpan(args).subspan(2)));
  rows.op == Op::for_ ? bind(rows.body().params, params) : bind(tile.row, params[0]);
  strip.places = {b.cast(Scalar::i32, b.sub(params[0], top))};
  Values next = rewrite_body(rows.body());
  if (rows.op != Op::for_) next = {b.boolean(true)};
  strip_ = nullptr;
  return b.for_(args, b.close(next));
}

bool Tiler::rewrite_in_strip(Value v) {
  if (strip_ == nullptr || !strip_->tile.is_sum(v)) return false;
  bind(old[v].results, totals_of(v));
  return true;
}

Values Tiler::totals_of(Value sum) {
  Values totals;
  for (const Value result : old[sum].results) {
    for (const Value place : strip_->places) {
      totals.push_back(b.get(strip_->totals.at(result), place));
    }
  }
  return totals;
}

// Emits what `sum` needs of some rows.
void Tiler::enter_rows(Values places, Value sum) {
  OpenStrip& strip = *strip_;
  strip.places = std::move(places);
  Values rows;
  for (const Value place : strip.places) {
    rows.push_back(b.add(strip.top, b.cast(b.type(strip.top).scalar, place)));
  }
  strip.in_rows[strip.tile.row] = std::move(rows);
  for (const Value v : strip.tile.ahead) {
    if (v == sum) break;
    strip.tile.is_sum(v) ? bind_in_rows(old[v].results, totals_of(v)) : jam(v, b.i32(0));
  }
}

// A sum that carries on from another, as the copies of an unrolled loop do, takes over its totals.
void Tiler::start_totals(Value sum) {
  OpenStrip& strip = *strip_;
  const Values& results = old[sum].results;
  const ValueSpan initial = Loop{old[sum]}.initial();
  enter_rows(b.open({Scalar::i32}), sum);
  const Values first = in_rows(initial);
  for (std::size_t k = 0; k < results.size(); ++k) {
    if (strip.totals.contains(initial[k]) && facts_.uses[initial[k]] == 1) {
      strip.totals[results[k]] = strip.totals.at(initial[k]);
      continue;
    }
    strip.totals[results[k]] = b.variable(old.type(results[k]), strip.schedule.strip);
    b.set(strip.totals[results[k]], strip.places[0], first[k]);
  }
  b.for_({b.i32(0), strip.height, b.i32(1)}, b.close({b.boolean(true)}));
}

void Tiler::run_ahead(Value sum) {
  const For loop{old[sum]};
  const std::uint32_t around = std::exchange(b.location, old[sum].location);
  start_totals(sum);
  enter_rows({}, sum);
  const Value begin = map(loop.begin());
  const Value length = length_of(begin, map(loop.end()));
  const Value each = b.max(entries_of(strip_->tile, old[sum].body()), b.i64(1));
  const Value stretch = b.max(b.div(b.i64(strip_->schedule.panel), each), b.i64(1));
  const auto index_at = [&](Value n) { return b.add(begin, b.cast(b.type(begin).scalar, n)); };
  const Value done = b.open({Scalar::i64})[0];
  run_stretch(sum, index_at(done), index_at(b.min(b.add(done, stretch), length)));
  b.for_({b.i64(0), length, stretch}, b.close({b.boolean(true)}));
  b.location = around;
}

// The last tile repeats the last row, which changes nothing.
void Tiler::run_stretch(Value sum, Value begin, Value end) {
  OpenStrip& strip = *strip_;
  jam_loop(sum, begin, end, {}, b.i32(0));

  const Value first = b.open({Scalar::i32})[0];
  Values places = {first};
  for (int row = 1; row < strip.schedule.rows; ++row) {
    places.push_back(b.min(b.add(first, b.i32(row)), b.sub(strip.height, b.i32(1))));
  }
  enter_rows(places, sum);
  const Values last = jam_loop(sum, begin, end, totals_of(sum), b.i32(0));
  for (std::size_t k = 0; k < last.size(); ++k) {
    const Value result = old[sum].results[k / places.size()];
    b.set(strip.totals.at(result), places[k % places.size()], last[k]);
  }
  b.for_({b.i32(0), strip.height, b.i32(strip.schedule.rows)}, b.close({b.boolean(true)}));
}

// Several rows at once. A list of new values has all rows of one old value, and then the next's.

Values Tiler::in_rows(ValueSpan values) {
  Values made;
  for (const Value v : values) {
    for (std::size_t row = 0; row < strip_->places.size(); ++row) {
      made.push_back(strip_->tile.per_row.contains(v) ? strip_->in_rows.at(v)[row] : map(v));
    }
  }
  return made;
}

void Tiler::bind_in_rows(ValueSpan values, const Values& made) {
  auto next = made.begin();
  for (const Value v : values) {
    strip_->in_rows[v].assign(next, next + std::ssize(strip_->places));
    next += std::ssize(strip_->places);
  }
}

void Tiler::jam(const Block& block, Value entry) {
  for (const Value v : block.body) {
    jam(v, entry);
    entry = b.add(entry, b.cast(Scalar::i32, entries_of(strip_->tile, v)));
  }
}

void Tiler::jam(Value v, Value entry) {
  const Tile& tile = strip_->tile;
  const Inst& inst = old[v];
  const std::uint32_t around = std::exchange(b.location, inst.location);
  if (tile.packed.contains(v)) {
    jam_packed(v, entry);
  } else if (!tile.per_row.contains(v)) {
    copy(v);
  } else if (!tile.joint.contains(v)) {
    repeat_for_rows(v);
  } else if (inst.op == Op::if_) {
    jam_branch(v, entry);
  } else {
    const For loop{inst};
    bind_in_rows(inst.results,
                 jam_loop(v, map(loop.begin()), map(loop.end()), in_rows(loop.initial()), entry));
  }
  b.location = around;
}

void Tiler::jam_packed(Value v, Value entry) {
  OpenStrip& strip = *strip_;
  if (strip.places.empty()) copy(v);
  for (const Value value : defined_by(old, v)) {
    Value& panel = strip.panels[old.type(value).scalar];
    const int size = room_in_panel(old, strip.tile, strip.schedule) + kMargin;
    if (!panel) panel = b.variable(old.type(value), size);
    strip.places.empty() ? b.set(panel, entry, map(value)) : bind(value, b.get(panel, entry));
    entry = b.add(entry, b.i32(1));
  }
}

void Tiler::repeat_for_rows(Value v) {
  OpenStrip& strip = *strip_;
  const Values defined = defined_by(old, v);
  Values inputs;
  for_each_use(old, {.body = {v}}, [&](Value input) {
    if (strip.in_rows.contains(input)) inputs.push_back(input);
  });
  for (const Value value : defined) strip.in_rows[value].clear();
  for (std::size_t row = 0; row < strip.places.size(); ++row) {
    for (const Value input : inputs) bind(input, strip.in_rows.at(input)[row]);
    copy(v);
    for (const Value value : defined) strip.in_rows[value].push_back(map(value));
  }
}

// Each part is asked by itself, so that those which a loop does not change are asked before it.
Value Tiler::holds_in_all_lanes(Value condition) {
  if (!strip_->tile.per_lane.contains(condition)) return map(condition);
  if (old[condition].op == Op::bit_and) {
    const Value first = holds_in_all_lanes(Binary{old[condition]}.lhs());
    return b.bit_and(first, holds_in_all_lanes(Binary{old[condition]}.rhs()));
  }
  const Value fails = b.bit_not(map(condition));
  return b.bit_not(b.emit({.op = Op::some_lane, .type = Scalar::u1, .args = {fails}}));
}

// A test for the edge of an image holds in nearly all groups of lanes, which then need no blends.
void Tiler::jam_branch(Value v, Value entry) {
  const If branch{old[v]};
  const Value second = b.add(entry, b.cast(Scalar::i32, entries_of(strip_->tile, branch.then())));
  const auto arm = [&](bool holds) {
    jam(branch.arm(holds), holds ? entry : second);
    return in_rows(branch.arm(holds).yields);
  };
  const bool varies = strip_->tile.per_lane.contains(branch.condition());
  const auto as_written = [&] {
    const bool around = strip_->lanes_may_part;
    strip_->lanes_may_part |= varies;
    Values results = b.if_(
        map(branch.condition()), [&] { return arm(true); }, [&] { return arm(false); },
        old[v].flags);
    strip_->lanes_may_part = around;
    return results;
  };
  if (!varies || strip_->lanes_may_part) return bind_in_rows(old[v].results, as_written());
  // A bare `some_lane` as the condition would make the first arm scalar code.
  const Value all = b.cast(Scalar::i32, holds_in_all_lanes(branch.condition()));
  bind_in_rows(old[v].results,
               b.if_(b.lt(all, b.i32(1)), as_written, [&] { return arm(true); }, Unlikely));
}

// Copies of an innermost body share the work on their addresses, and their reads of neighbours.
Values Tiler::jam_loop(Value v, Value begin, Value end, Values carried, Value entry) {
  const For loop{old[v]};
  const Block& body = old[v].body();
  const Type type = b.type(begin);
  const Value each = b.cast(Scalar::i32, entries_of(strip_->tile, body));
  const auto within_panel = [&](Value place) {
    const int room = room_in_panel(old, strip_->tile, strip_->schedule);
    return b.cast(Scalar::i32, b.min(b.cast(Scalar::u32, place), b.integer(Scalar::u32, room)));
  };
  const auto run = [&](Value from, Value to, int copies) {
    Values args = {from, to, b.integer(type, copies)};
    args.insert(args.end(), carried.begin(), carried.end());
    const Values params = b.open(b.types(ValueSpan(args).subspan(2)));
    const Value first =
        within_panel(b.add(entry, b.mul(b.cast(Scalar::i32, b.sub(params[0], begin)), each)));
    Values next(params.begin() + 1, params.end());
    for (int copy = 0; copy < copies; ++copy) {
      bind(loop.index(), b.add(params[0], b.integer(type, copy)));
      bind_in_rows(loop.carried(), next);
      jam(body, b.add(first, b.mul(each, b.i32(copy))));
      next = in_rows(loop.next());
    }
    next.insert(next.begin(), b.boolean(true));
    carried = b.for_(args, b.close(next));
  };
  const int copies = has_loops(old, body) ? 1 : strip_->schedule.unroll;
  Value rest = begin;
  if (copies > 1) {
    rest = b.add(begin, b.cast(type.scalar, b.bit_and(length_of(begin, end), b.i64(-copies))));
    run(begin, rest, copies);
  }
  run(rest, end, 1);
  return carried;
}

}  // namespace ly::passes
