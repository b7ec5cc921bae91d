#include <algorithm>
#include <array>
#include <set>

#include "analysis/failures.h"
#include "ir/views.h"
#include "passes/cpu/bands/bands.h"
#include "passes/emit/axis_offset.h"
#include "support/sweep_abi.h"

namespace ly::passes {
namespace {

using namespace ir;

/// The members of a `TouchRecord`.
using Touch = std::array<Value, sizeof(TouchRecord) / sizeof(std::int64_t)>;

/// Whether the units go through the loop in the order of its axes, as with no strips or tiles.
bool has_plain_order(const LoopSchedule& own) {
  LoopSchedule plain;
  plain.lanes = own.lanes;
  plain.axis = own.axis;
  plain.unroll = own.unroll;
  plain.tests_groups = own.tests_groups;
  plain.has_scalar_fallback = own.has_scalar_fallback;
  plain.is_non_temporal = own.is_non_temporal;
  return own == plain;
}

class SweepEmitter {
 public:
  SweepEmitter(const Kernel& kernel, LaunchValues& launch, Builder& b, Tracker& tracker)
      : k_(kernel), launch_(launch), b_(b), tracker_(tracker), may_fail_(b.boolean(false)) {}

  /// `runs` says whether the block is reached, if the launch can tell.
  void visit(const Block& block, Stretch along, Value runs) {
    for (const Value v : block.body) {
      const Inst& inst = k_[v];
      if (analysis::may_raise(k_, inst)) may_fail_ = b_.bit_or(may_fail_, runs);
      if (is_array_access(inst)) add_touches(inst, along);
      if (inst.op != Op::if_) {
        for (const Block& region : inst.regions) visit(region, along, runs);
        continue;
      }
      const Value condition = If{inst}.condition();
      for (const bool holds : {true, false}) {
        const Value is_taken = launch_.contains(condition)
                                   ? b_.eq(launch_.emit(b_, condition), b_.boolean(holds))
                                   : b_.boolean(true);
        visit(If{inst}.arm(holds), tracker_.where(condition, holds, along),
              b_.bit_and(runs, is_taken));
      }
    }
  }

  Value may_fail() const { return may_fail_; }
  const std::set<Touch>& touches() const { return touches_; }

 private:
  struct Offsets {
    Value low;
    Value high;
  };

  Offsets ordered(Value x, Value y) { return {b_.min(x, y), b_.max(x, y)}; }
  Value last_of(const Axis& axis) {
    return b_.add(b_.quantity(Scalar::i64, axis.extent), b_.i64(axis.first - 1));
  }
  Offsets between(const Axis& axis, Value low, Value high) {
    return ordered(offset_along(b_, axis, low), offset_along(b_, axis, high));
  }
  Offsets whole(const Axis& axis) { return between(axis, b_.i64(axis.first), last_of(axis)); }

  bool moves(const Axis& axis, Value index) {
    const Tracks& tracks = tracker_.tracks_of(index);
    const auto is_still = [&](const Track& track) { return tracker_.is_still(track); };
    return axis.digits.size() == 1 && tracks && !std::ranges::all_of(*tracks, is_still);
  }

  /// Of an axis that is taken not to move.
  Offsets reach_of(const Axis& axis, Value index) {
    if (axis.digits.size() != 1 || moves(axis, index)) return whole(axis);
    const Tracks& tracks = tracker_.tracks_of(index);
    if (!tracks || tracks->size() != 1) return whole(axis);
    const auto inside = [&](Value v) {
      return b_.max(b_.min(v, last_of(axis)), b_.i64(axis.first));
    };
    return between(axis, inside(tracks->front().low), inside(tracks->front().high));
  }

  /// Whether an axis lies within a row of another, so that nothing is lost by taking all of it.
  static bool is_inside(const Array& array, std::size_t axis, std::size_t row) {
    const Quantity own = array.axes[axis].digits[0].stride;
    const Quantity other = array.axes[row].digits[0].stride;
    return own.is_known() && other.is_known() ? own.value < other.value : axis > row;
  }

  void add_touches(const Inst& access, Stretch along) {
    const Array& array = k_.array_of(access);
    const auto indices = ElementAccess{access}.indices();
    std::size_t row = 0;
    while (row < indices.size() && !moves(array.axes[row], indices[row])) ++row;

    Offsets rest{b_.i64(array.offset), b_.i64(array.offset + 1)};
    for (std::size_t axis = 0; axis < indices.size(); ++axis) {
      if (axis == row) continue;
      const Offsets own = row < indices.size() && is_inside(array, axis, row)
                              ? whole(array.axes[axis])
                              : reach_of(array.axes[axis], indices[axis]);
      rest = {b_.add(rest.low, own.low), b_.add(rest.high, own.high)};
    }
    const Value size = b_.i64(byte_size(array.element));
    const auto add = [&](Stretch part, Value stride, Offsets own) {
      if (b_.kernel().is_integer(b_.lt(part.first, part.end), 0)) return;
      const auto address = [&](Value x, Value y) {
        return b_.add(b_.arg(Scalar::i64, array.slot), b_.mul(b_.add(x, y), size));
      };
      touches_.insert({b_.i64(has(access.op, Writes) ? 1 : 0), part.first, part.end,
                       b_.mul(stride, size), address(rest.low, own.low),
                       address(rest.high, own.high)});
    };
    if (row == indices.size()) return add(along, b_.i64(0), {b_.i64(0), b_.i64(0)});

    const Axis& axis = array.axes[row];
    const Tracks& tracks = tracker_.tracks_of(indices[row]);
    for (const Track& track : tracks.value_or(std::vector<Track>{})) {
      const Stretch in_range = tracker_.where_between(track, b_.i64(axis.first), last_of(axis));
      add(tracker_.common(along, in_range),
          b_.mul(track.step, b_.quantity(Scalar::i64, axis.digits[0].stride)),
          between(axis, track.low, track.high));
    }
  }

  const Kernel& k_;
  LaunchValues& launch_;
  Builder& b_;
  Tracker& tracker_;
  Value may_fail_;
  std::set<Touch> touches_;
};

}  // namespace

Values emit_sweep(TaskAnalysis& task, const TaskSchedule& schedule, LaunchValues& launch,
                  Builder& b) {
  const Kernel& k = task.kernel;
  // A task whose units follow no index is one slab.
  Value index;
  Stretch whole{b.i64(0), b.i64(1)};
  int indices_per_slab = 1;
  if (task.parallel && has_plain_order(schedule.loops.at(task.parallel))) {
    const LoopSchedule& own = schedule.loops.at(task.parallel);
    const CountedLoop ranges{k[task.parallel]};
    const std::size_t slowest = own.axis == 0 && ranges.axes() > 1 ? 1 : 0;
    index = ranges.index(slowest);
    whole = {b.cast(Scalar::i64, launch.emit(b, ranges.begin(slowest))),
             b.cast(Scalar::i64, launch.emit(b, ranges.end(slowest)))};
    if (ranges.axes() == 1) indices_per_slab = own.lanes;
  }
  Tracker tracker(task.facts, launch, b, task.task, index, whole);
  SweepEmitter emitter(k, launch, b, tracker);
  emitter.visit(k[task.task].body(), whole, b.boolean(true));

  Values words = {b.cast(Scalar::i64, b.bit_or(emitter.may_fail(), tracker.overflows())),
                  whole.first, whole.end, b.i64(indices_per_slab),
                  b.i64(std::ssize(emitter.touches()))};
  for (const Touch& touch : emitter.touches())
    words.insert(words.end(), touch.begin(), touch.end());
  return words;
}

}  // namespace ly::passes
