#include "passes/cpu/bands/tracks.h"

#include <algorithm>
#include <utility>

#include "ir/views.h"

namespace ly::passes {

using namespace ir;

namespace {

constexpr std::size_t kMostTracks = 8;
constexpr int kDeepestExpression = 32;
/// A wrapped index may cross this many periods, as `(i + n + 1) % n` and a stencil's others do.
constexpr int kMostPeriods = 3;

bool is_index_type(Type type) { return type == Scalar::i32 || type == Scalar::i64; }

}  // namespace

bool LaunchValues::contains(Value v) {
  if (const auto known = known_.find(v); known != known_.end()) return known->second;
  const Inst& inst = k_[v];
  const bool is_leaf = inst.op == Op::constant || inst.op == Op::arg;
  const auto is_known = [&](Value arg) { return contains(arg); };
  const bool follows =
      has(inst.op, Pure) && inst.results.empty() && std::ranges::all_of(inst.args, is_known);
  return known_[v] = is_leaf || follows;
}

Value LaunchValues::emit(Builder& b, Value v) {
  if (const auto known = emitted_.find(v); known != emitted_.end()) return known->second;
  Inst inst = k_[v];
  if (inst.op == Op::constant) return b.constant(inst.type, static_cast<Bits>(inst.imm));
  if (inst.op == Op::arg) return b.arg(inst.type.scalar, static_cast<int>(inst.imm));
  for (Value& arg : inst.args) arg = emit(b, arg);
  return emitted_[v] = b.emit(std::move(inst));
}

Tracker::Tracker(analysis::Facts& facts, LaunchValues& launch, Builder& b, Value task, Value index,
                 Stretch whole)
    : facts_(facts),
      k_(facts.kernel),
      launch_(launch),
      b_(b),
      index_(index),
      whole_(whole),
      overflows_(b.boolean(false)) {
  walk(k_, k_[task].body(), [&](Value v, const Inst& inst) {
    ValueSpan defined;
    if (inst.op == Op::if_) defined = inst.results;
    if (is_counted_loop(inst)) defined = CountedLoop{inst}.indices();
    for (std::size_t k = 0; k < defined.size(); ++k) origins_[defined[k]] = {v, k};
  });
}

const Tracks& Tracker::tracks_of(Value v) {
  if (const auto known = tracks_.find(v); known != tracks_.end()) return known->second;
  ++depth_;
  Tracks found = is_index_type(k_.type(v)) && depth_ < kDeepestExpression ? find(v) : std::nullopt;
  --depth_;
  if (found && found->size() > kMostTracks) found.reset();
  // Within this limit nothing has wrapped, and no product that comes next can overflow an i64.
  for (const Track& track : found.value_or(std::vector<Track>{})) {
    const auto [least, most] = extremes(track);
    const Value strays = b_.bit_or(b_.lt(least, b_.i64(INT32_MIN)), b_.lt(b_.i64(INT32_MAX), most));
    const Value is_used = b_.lt(track.along.first, track.along.end);
    overflows_ = b_.bit_or(overflows_, b_.bit_and(is_used, strays));
  }
  return tracks_[v] = std::move(found);
}

Tracks Tracker::find(Value v) {
  if (v == index_) return {{{whole_, b_.i64(1), b_.i64(0), b_.i64(0)}}};
  if (launch_.contains(v)) return still(wide(v), wide(v));
  const auto origin = origins_.find(v);
  if (Tracks found = origin != origins_.end() ? from_origin(origin->second) : follow(k_[v])) {
    return found;
  }
  const analysis::Interval range = facts_.indices.range(v);
  if (!analysis::Interval{INT16_MIN, INT16_MAX}.covers(range)) return std::nullopt;
  return still(b_.i64(static_cast<std::int64_t>(range.low)),
               b_.i64(static_cast<std::int64_t>(range.high)));
}

Tracks Tracker::from_origin(const Origin& origin) {
  const Inst& inst = k_[origin.construct];
  if (inst.op == Op::if_) {
    const If branch{inst};
    return chosen(branch.condition(), branch.then().yields[origin.position],
                  branch.otherwise().yields[origin.position]);
  }
  const Value begin = CountedLoop{inst}.begin(origin.position);
  const Value end = CountedLoop{inst}.end(origin.position);
  if (!launch_.contains(begin) || !launch_.contains(end)) return std::nullopt;
  return still(wide(begin), b_.max(wide(begin), b_.sub(wide(end), b_.i64(1))));
}

Tracks Tracker::follow(const Inst& inst) {
  if (inst.op == Op::select) {
    const Select choice{inst};
    return chosen(choice.condition(), choice.if_true(), choice.if_false());
  }
  if (inst.op == Op::cast) return tracks_of(Unary{inst}.operand());
  if (inst.op == Op::neg) return scaled(tracks_of(Unary{inst}.operand()), b_.i64(-1));
  if (!has(inst.op, Pure) || inst.args.size() != 2) return std::nullopt;
  Value left = Binary{inst}.lhs();
  Value right = Binary{inst}.rhs();
  if (inst.op == Op::add) return sum(tracks_of(left), tracks_of(right));
  if (inst.op == Op::sub) return sum(tracks_of(left), scaled(tracks_of(right), b_.i64(-1)));
  if (has(inst.op, Commutes) && launch_.contains(left)) std::swap(left, right);
  if (!launch_.contains(right)) return std::nullopt;
  const auto operand = [&] { return tracks_of(right).value().front().low; };
  const std::int64_t constant = k_.integer(right).value_or(-1);
  const bool is_mask = constant > 0 && constant < INT32_MAX && (constant & (constant + 1)) == 0;
  if (!tracks_of(right)) return std::nullopt;
  switch (inst.op) {
    case Op::mul: return scaled(tracks_of(left), operand());
    case Op::min: return clamped(tracks_of(left), operand(), /*is_ceiling=*/true);
    case Op::max: return clamped(tracks_of(left), operand(), /*is_ceiling=*/false);
    case Op::mod: return wrapped(tracks_of(left), operand());
    case Op::bit_and: return is_mask ? wrapped(tracks_of(left), b_.i64(constant + 1)) : Tracks();
    case Op::shl:
      if (constant < 0 || constant > 30) return std::nullopt;
      return scaled(tracks_of(left), b_.i64(std::int64_t{1} << constant));
    default: return std::nullopt;
  }
}

Tracks Tracker::sum(const Tracks& left, const Tracks& right) {
  if (!left || !right) return std::nullopt;
  std::vector<Track> sums;
  for (const Track& x : *left) {
    for (const Track& y : *right) {
      sums.push_back({common(x.along, y.along), b_.add(x.step, y.step), b_.add(x.low, y.low),
                      b_.add(x.high, y.high)});
    }
  }
  return sums;
}

Tracks Tracker::scaled(Tracks tracks, Value factor) {
  if (!tracks) return std::nullopt;
  for (Track& track : *tracks) {
    const Value low = b_.mul(track.low, factor);
    const Value high = b_.mul(track.high, factor);
    track = {track.along, b_.mul(track.step, factor), b_.min(low, high), b_.max(low, high)};
  }
  return tracks;
}

// The track keeps its step, and widens to hold the limit wherever that takes over.
Tracks Tracker::clamped(Tracks tracks, Value limit, bool is_ceiling) {
  if (!tracks) return std::nullopt;
  for (Track& track : *tracks) {
    const auto [nearest, farthest] =
        extremes({track.along, b_.unary(Op::neg, track.step), limit, limit});
    const Op op = is_ceiling ? Op::min : Op::max;
    track.low = b_.binary(op, track.low, nearest);
    track.high = b_.binary(op, track.high, farthest);
  }
  return tracks;
}

Tracks Tracker::wrapped(const Tracks& tracks, Value period) {
  const Value last = b_.sub(period, b_.i64(1));
  const Value is_positive = b_.lt(b_.i64(0), period);
  overflows_ = b_.bit_or(overflows_, b_.bit_not(is_positive));
  if (!tracks || tracks->size() != 1 || is_still(tracks->front())) return still(b_.i64(0), last);

  const Track& plain = tracks->front();
  const auto [least, most] = extremes(plain);
  const Value first_turn = b_.binary(Op::floor_div, least, period);
  const Value turns = b_.sub(b_.binary(Op::floor_div, most, period), first_turn);
  std::vector<Track> parts;
  const auto add = [&](Track part) {
    if (!b_.kernel().is_integer(b_.lt(part.along.first, part.along.end), 0)) parts.push_back(part);
  };
  for (int turn = 0; turn < kMostPeriods; ++turn) {
    const Value shift = b_.mul(b_.add(first_turn, b_.i64(turn)), period);
    Track part{plain.along, plain.step, b_.sub(plain.low, shift), b_.sub(plain.high, shift)};
    part.along = where_between(part, b_.i64(0), last);
    add(part);
  }
  const Value end = b_.select(b_.lt(turns, b_.i64(kMostPeriods)), whole_.first, whole_.end);
  add({{whole_.first, end}, b_.i64(0), b_.i64(0), last});
  return parts;
}

Tracks Tracker::chosen(Value condition, Value if_true, Value if_false) {
  std::vector<Track> either;
  for (const bool holds : {true, false}) {
    const Tracks& arm = tracks_of(holds ? if_true : if_false);
    if (!arm) return std::nullopt;
    for (Track track : *arm) {
      track.along = where(condition, holds, track.along);
      either.push_back(track);
    }
  }
  return either;
}

Tracks Tracker::still(Value low, Value high) { return {{{whole_, b_.i64(0), low, high}}}; }

Stretch Tracker::where(Value condition, bool holds, Stretch within) {
  analysis::for_each_guard(k_, condition, holds, [&](analysis::Guard guard) {
    const Inst& test = k_[guard.comparison];
    const Binary sides{test};
    const Tracks gap = sum(tracks_of(sides.lhs()), scaled(tracks_of(sides.rhs()), b_.i64(-1)));
    if (!gap || gap->size() != 1) return;
    Value least;
    Value most;
    if (test.op == Op::lt || test.op == Op::le) {
      const std::int64_t highest_true = test.op == Op::lt ? -1 : 0;
      (guard.holds ? most : least) = b_.i64(highest_true + (guard.holds ? 0 : 1));
    } else if ((test.op == Op::eq) == guard.holds) {
      least = most = b_.i64(0);
    }
    within = common(within, where_between(gap->front(), least, most));
  });
  return within;
}

Stretch Tracker::where_between(const Track& track, Value least, Value most) {
  const std::int64_t step = b_.kernel().integer(track.step).value_or(0);
  Stretch along = track.along;
  // Keeps the indices for which `times * index <= room`.
  const auto keep = [&](std::int64_t times, Value room) {
    const Value quotient = b_.binary(Op::floor_div, room, b_.i64(std::abs(times)));
    if (times > 0) along.end = b_.min(along.end, b_.add(quotient, b_.i64(1)));
    if (times < 0) along.first = b_.max(along.first, b_.unary(Op::neg, quotient));
  };
  if (step != 0 && most) keep(step, b_.sub(most, track.low));
  if (step != 0 && least) keep(-step, b_.sub(track.high, least));
  return along;
}

Stretch Tracker::common(Stretch a, Stretch b) {
  return {b_.max(a.first, b.first), b_.min(a.end, b.end)};
}

std::pair<Value, Value> Tracker::extremes(const Track& track) {
  const Value at_first = b_.mul(track.step, track.along.first);
  const Value at_last = b_.mul(track.step, b_.sub(track.along.end, b_.i64(1)));
  return {b_.add(b_.min(at_first, at_last), track.low),
          b_.add(b_.max(at_first, at_last), track.high)};
}

Value Tracker::wide(Value launch_value) {
  return b_.cast(Scalar::i64, launch_.emit(b_, launch_value));
}

}  // namespace ly::passes
