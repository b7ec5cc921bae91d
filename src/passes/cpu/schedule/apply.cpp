// The rewrite that carries out a `TaskSchedule`. It decides nothing.

#include <algorithm>
#include <optional>

#include "analysis/cost.h"
#include "ir/views.h"
#include "passes/cpu/schedule/blocker.h"
#include "passes/cpu/schedule/loop_nest.h"
#include "passes/cpu/schedule/private_copies.h"
#include "passes/cpu/schedule/rows.h"
#include "passes/cpu/schedule/task_analysis.h"
#include "passes/emit/accumulators.h"
#include "passes/emit/remarks.h"
#include "passes/emit/update_in_place.h"
#include "support/error.h"

namespace ly::passes {
namespace {

using namespace ir;
using analysis::Contention;
using Accumulator = UpdateSchedule::Accumulator;
using Memory = UpdateSchedule::Memory;

class Applier : public Blocker {
 public:
  Applier(const Kernel& kernel, const Target& target,
          const std::function<TaskSchedule(TaskAnalysis&)>& schedule_for)
      : Blocker(kernel), target_(target), schedule_for_(schedule_for) {}

 private:
  /// The task that is being rewritten.
  struct OpenTask {
    std::size_t number;
    TaskAnalysis& analysis;
    const TaskSchedule& schedule;
    Value iterations{};  // Of its parallel loop, as an i64.
    Value required{};    // What must hold for this code to run it.
    std::optional<PrivateCopies> copies{};
    std::map<Accumulator, Accumulators> accumulators{};
    std::map<Value, const Sieve*> sieves{};  // By nest.
  };

  // Tasks.

  void rewrite_task(Value v) {
    TaskAnalysis analysis(facts_, v, target_);
    const TaskSchedule schedule = schedule_for_(analysis);
    if (const std::string problem = problem_with(schedule, analysis); !problem.empty()) {
      throw Error(ErrorKind::value, "the schedule does not suit " + problem);
    }
    OpenTask task{static_cast<std::size_t>(old[v].imm), analysis, schedule};
    task_ = &task;
    describe_task();
    for (const auto& [loop, own] : schedule.loops) {
      if (own.sifted_lanes == 0) continue;
      if (const auto& sieve = analysis.sieve(loop)) task.sieves[sieve->nest] = &*sieve;
    }
    if (analysis.parallel) {
      task.copies.emplace(analysis.summary(analysis.parallel), schedule, b, out.tasks[task.number]);
      Inst result{.op = Op::range_for, .imm = old[v].imm};
      result.regions.push_back(emit_measure());
      result.regions.push_back(emit_run());
      b.emit(std::move(result));
    } else {
      task.iterations = b.i64(1);
      copy(v);
    }
    task_ = nullptr;
  }

  /// Fills in what the runtime and the user are told.
  void describe_task() {
    TaskAnalysis& analysis = task_->analysis;
    const TaskSchedule& schedule = task_->schedule;
    const Value loop = analysis.parallel;
    TaskInfo& info = out.tasks[task_->number];
    info.policy = schedule.threads;
    info.max_threads = schedule.max_threads;
    info.has_rival = schedule.has_rival;
    info.lanes = loop ? schedule.loops.at(loop).lanes : 1;
    const analysis::Cycles cycles =
        analysis::run_time(old, old[loop ? loop : analysis.task].body());
    const int registers = std::max(1, info.lanes * 32 / target_.machine.vector_bits);
    info.cost_per_unit = 1 + static_cast<std::int64_t>(cycles.count) * registers;
    info.cost_is_guess = cycles.is_guess;

    LoopReport& report = out.reports[task_->number];
    report.schedule = print(schedule, analysis) + notes_on(schedule, analysis);
    for (const auto& [rows, own] : schedule.loops) {
      if (loop || !own.is_wavefront || report.order == Order::all) continue;
      report.where = old.where(old[rows]);
      report.order = Order::all;
    }
    if (!loop) return;
    report.lanes = info.lanes;
    report.lane_loop = report.where;
    if (schedule.max_threads == 1 && analysis.plan(loop).tier != Tier::interleaved)
      report.order = Order::all;
    report.tier = analysis.plan(loop).tier;
    report.reason = schedule.why_scalar.empty() ? analysis.plan(loop).reason : schedule.why_scalar;
    if (analysis.has_panels()) {
      report.order = Order::in_panels;
      report.reason.clear();
    }
  }

  /// Emits what precedes the parallel loop, and the loop's extents with the innermost axis last.
  LoopNest begin_nest() {
    const Offloaded task{old[task_->analysis.task]};
    for (const Value v : task.prologue()) visit(v);
    const LoopSchedule& schedule = task_->schedule.loops.at(task.loop());
    const Inst loop = mapped(task.loop());
    const CountedLoop ranges{loop};
    std::vector<std::pair<Value, Value>> bounds;
    for (std::size_t axis = 0; axis < ranges.axes(); ++axis) {
      if (axis != schedule.axis) bounds.emplace_back(ranges.begin(axis), ranges.end(axis));
    }
    bounds.emplace_back(ranges.begin(schedule.axis), ranges.end(schedule.axis));
    const auto is_cell = [&](Value v) { return old[v].op == Op::cell; };
    const bool is_sparse = std::ranges::any_of(old[task.loop()].body().body, is_cell);
    LoopNest nest(b, std::move(bounds), schedule.lanes, is_sparse);
    if (const auto axis = schedule.strip_axis) {
      const std::size_t outer = *axis - (*axis > schedule.axis ? 1 : 0);
      schedule.has_tile()
          ? nest.cut_into_whole_strips(outer, schedule.tile.strip, schedule.tile.rows)
          : nest.cut_into_strips(outer);
    }
    return nest;
  }

  /// Whether a launch is large enough for tiles, and its panels are.
  Value suits_tiles(const LoopSchedule& schedule) {
    const Tile& tile = task_->analysis.tile(schedule);
    const auto is_long = [&](Value loop, std::size_t axis) {
      const CountedLoop ranges{old[loop]};
      const auto varies = [&](Value v) {
        return facts_.positions.is_inside(v, task_->analysis.parallel);
      };
      if (varies(ranges.begin(axis)) || varies(ranges.end(axis))) return b.boolean(true);
      return b.le(b.i64(schedule.tile.shortest),
                  length_of(map(ranges.begin(axis)), map(ranges.end(axis))));
    };
    return b.bit_and(panels_suffice(tile, schedule.tile),
                     b.bit_and(is_long(task_->analysis.parallel, schedule.axis),
                               is_long(tile.loop, schedule.strip_axis.value_or(0))));
  }

  /// The region that sizes a task for the runtime.
  Block emit_measure() {
    TaskAnalysis& analysis = task_->analysis;
    TaskInfo& info = out.tasks[task_->number];
    b.open();
    LoopNest nest = begin_nest();
    info.cost_per_unit *= nest.groups_per_unit();
    Value units = nest.units();
    const Value is_empty = b.eq(units, b.i64(0));
    const auto require = [&](Value condition, std::int64_t otherwise) {
      units = b.select(b.bit_or(condition, is_empty), units, b.i64(otherwise));
    };
    if (task_->required) require(task_->required, kNeedsChecks);
    if (info.lanes > 1 && analysis.must_be_long()) {
      require(b.lt(b.i64(kOrderedIterations), nest.iterations()), kNeedsOrder);
    }
    const Value independent = tests_hold(b, analysis.plan(analysis.parallel).tests, mapping());
    const LoopSchedule& own = task_->schedule.loops.at(analysis.parallel);
    if (own.has_queues()) require(independent, kNeedsOrder);
    if (own.has_tile()) require(suits_tiles(own), kNeedsOrder);
    Values measured = {units, nest.iterations()};
    measured.push_back(b.cast(Scalar::i64, b.bit_not(independent)));
    if (task_->copies && !info.scatters.empty()) {
      const Values bytes = task_->copies->footprints(b, mapping());
      measured.insert(measured.end(), bytes.begin(), bytes.end());
      const auto band =
          task_->schedule.is_banded ? analysis.band_width(task_->schedule) : std::nullopt;
      // One more allows for an update just past the end of a row.
      measured.push_back(band ? nest.units_beyond(*band + 1) : b.i64(0));
    }
    return b.close(measured);
  }

  /// The region that runs a range of a task's units.
  Block emit_run() {
    const Value loop = task_->analysis.parallel;
    const LoopSchedule& schedule = task_->schedule.loops.at(loop);
    const Values units = b.open({Scalar::i64, Scalar::i64});
    LoopNest nest = begin_nest();
    start_accumulators(Accumulator::chunk, loop);
    task_->iterations = nest.iterations();
    Rows rows(b, mapping(), task_->analysis, loop, schedule, task_->iterations);
    Values outer_indices = old[loop].body().params;
    const Value innermost = outer_indices[schedule.axis];
    std::erase(outer_indices, innermost);
    std::pair<Value, Value> strip;  // The rows of a tile that lie along an axis.
    const auto iteration = [&](Value index, bool in_lanes) {
      bind(innermost, index);
      rows_ = &rows;
      has_lanes_ = in_lanes;
      lane_loop_ = in_lanes ? loop : Value{};
      if (strip.first) {
        emit_strip(task_->analysis.tile(schedule), schedule.tile, strip.first, strip.second, {});
      } else if (in_lanes) {
        rewrite_in_lanes(old[loop].body(), task_->analysis.plan(loop));
      } else {
        rewrite_body(old[loop].body());
      }
      rows_ = nullptr;
      lane_loop_ = {};
      has_lanes_ = false;
    };
    nest.run(units[0], units[1], [&](const Values& outer, Value begin, Value end) {
      bind(outer_indices, outer);
      if (schedule.has_tile() && schedule.strip_axis) {
        strip = nest.rows_of_strip(map(old[loop].body().params[*schedule.strip_axis]));
      }
      start_accumulators(Accumulator::row, loop);
      if (schedule.refills.empty()) {
        rows.emit(begin, end, iteration);
      } else {
        for (const Value v : schedule.refills) note(Remark::Kind::refilled, v);
        emit_with_refills(loop, schedule, task_->analysis.refills(schedule), begin, end);
      }
      task_->accumulators[Accumulator::row].flush(b);
    });
    task_->accumulators[Accumulator::chunk].flush(b);
    return b.close();
  }

  /// Notes that an inner loop has lanes, and returns how its carried values are reduced.
  std::vector<Combine> begin_inner_loop(Value v) {
    LoopReport& report = out.reports[task_->number];
    if (report.lanes == 1) {
      report.lanes = task_->schedule.loops.at(v).lanes;
      report.lane_loop = old.where(old[v]);
    }
    return task_->analysis.reductions(v).value_or(std::vector<Combine>{});
  }

  /// Each iteration starts its carried values from the identity, and accumulates its share.
  void rewrite_inner_loop(Value v, const LoopSchedule& schedule) {
    const For loop{old[v]};
    const std::vector<Combine> reductions = begin_inner_loop(v);
    Values totals;
    for (const Value initial : loop.initial()) {
      totals.push_back(b.variable(old.type(initial)));
      b.set(totals.back(), map(initial));
    }
    start_accumulators(Accumulator::inner_loop, v);
    const Value begin = map(loop.begin());
    const Value end = map(loop.end());
    const Value length = b.sub(b.cast(Scalar::i64, end), b.cast(Scalar::i64, begin));
    Rows rows(b, mapping(), task_->analysis, v, schedule, b.mul(task_->iterations, length));
    const Rows* const around = std::exchange(rows_, &rows);
    has_lanes_ = true;
    rows.emit(begin, end, [&](Value index, bool in_lanes) {
      lane_loop_ = in_lanes ? v : Value{};
      bind(loop.index(), index);
      for (std::size_t i = 0; i < totals.size(); ++i) {
        const Type type = b.type(totals[i]);
        bind(loop.carried()[i], b.constant(type, identity_of(reductions[i], type.scalar)));
      }
      rewrite_body(old[v].body());
      for (std::size_t i = 0; i < totals.size(); ++i) {
        accumulate(totals[i], reductions[i], map(loop.next()[i]));
      }
    });
    rows_ = around;
    lane_loop_ = {};
    has_lanes_ = false;
    task_->accumulators[Accumulator::inner_loop].flush(b);
    for (std::size_t i = 0; i < totals.size(); ++i) bind(old[v].results[i], b.get(totals[i]));
  }

  /// Rewrites a `for` within lanes that has tiles or blocks, and returns false for any other.
  bool rewrite_loop_in_lanes(Value v) {
    const LoopSchedule& own = task_->schedule.loops.at(lane_loop_);
    if (own.has_tile() && v == own.tile.loop) {
      emit_strips(task_->analysis.tile(own), own.tile);
    } else if (!task_->analysis.is_blocked(v, lane_loop_, own)) {
      return false;
    } else if (own.is_wavefront) {
      emit_with_lag(v, own, rows_->lane_in_wavefront());
    } else {
      emit_in_blocks(v, own.block);
    }
    return true;
  }

  MapValue mapping() {
    return [this](Value v) { return map(v); };
  }

  // Updates.

  /// Sends `update`, which stands for an atomic of the old kernel, to the memory that is scheduled.
  Inst redirect(Value atomic, Inst update) const {
    const Memory memory = task_->schedule.updates.at(atomic).memory;
    if (memory == Memory::privatized && task_->copies)
      update.imm = task_->copies->array_for(atomic);
    if (memory != Memory::atomic) update.flags |= Plain;
    return update;
  }

  void start_accumulators(Accumulator kind, Value loop) {
    for (const auto& [atomic, schedule] : task_->schedule.updates) {
      if (schedule.accumulator != kind || !facts_.positions.is_inside(atomic, loop)) continue;
      Inst update = without_amount(old[atomic]);
      update.args = map(update.args);
      task_->accumulators[kind].add(b, old[atomic], redirect(atomic, std::move(update)));
    }
  }

  void accumulate(Value var, Combine combine, Value amount) {
    b.emit({.op = Op::accumulate, .combine = combine, .args = {var, amount}});
  }

  void note(Remark::Kind kind, Value v) { remark(out, task_->number, kind, old[v]); }

  void rewrite_update(Value v, const UpdateSchedule& schedule) {
    const Inst& inst = old[v];
    if (schedule.accumulator != Accumulator::none) {
      note(Remark::Kind::reduction, v);
      const Value total = task_->accumulators[schedule.accumulator].find(inst);
      accumulate(total, inst.combine, map(ElementAccess{inst}.value()));
      return;
    }
    if (schedule.memory == Memory::atomic) {
      note(Remark::Kind::atomic, v);
    } else if (task_->analysis.among_threads(v) == Contention::scatter) {
      note(task_->schedule.is_banded ? Remark::Kind::banded : Remark::Kind::private_copy, v);
    }
    Inst update = redirect(v, mapped(v));
    // Lanes, unlike threads, can collide in a copy of their own.
    const bool lanes_may_collide =
        has_lanes_ && task_->analysis.among_lanes(v, task_->schedule) != Contention::none;
    if (schedule.memory != Memory::atomic && !lanes_may_collide) {
      bind(v, update_in_place(b, update));
    } else if (schedule.is_batched && lanes_may_collide) {
      update.location = inst.location;
      scatter(std::move(update));
    } else {
      bind(v, b.emit(std::move(update)));
    }
  }

  Inst commit(Value source, Inst effect) override {
    if (effect.op == Op::atomic) {
      effect = redirect(source, std::move(effect));
      if (!task_->analysis.has_one_thread(task_->schedule)) note(Remark::Kind::atomic, source);
    }
    note(Remark::Kind::per_lane, source);
    return effect;
  }

  void rewrite(Value v) override {
    const Op op = old[v].op;
    if (op == Op::serial || op == Op::offloaded) return rewrite_task(v);
    if (task_ == nullptr) return copy(v);  // In a function.
    if (defer(v) || rewrite_in_sieve(v) || rewrite_in_strip(v) || rewrite_in_block(v)) return;
    if (op == Op::for_ && lane_loop_ && rewrite_loop_in_lanes(v)) return;
    const TaskSchedule& schedule = task_->schedule;
    if (op == Op::require) {
      task_->required = map(Unary{old[v]}.operand());
    } else if (const auto nest = task_->sieves.find(v); nest != task_->sieves.end()) {
      const Sieve& sieve = *nest->second;
      note(Remark::Kind::filtered, sieve.test);
      sift(sieve, schedule.loops.at(sieve.loop), begin_inner_loop(sieve.loop));
    } else if (op == Op::for_ && schedule.loops.contains(v)) {
      rewrite_inner_loop(v, schedule.loops.at(v));
    } else if (op == Op::atomic && schedule.updates.contains(v)) {
      rewrite_update(v, schedule.updates.at(v));
    } else if (rows_ != nullptr && rows_->is_non_temporal(v)) {
      Inst store = mapped(v);
      store.flags |= NonTemporal;
      b.emit(std::move(store));
    } else {
      copy(v);
    }
  }

  const Target& target_;
  const std::function<TaskSchedule(TaskAnalysis&)>& schedule_for_;
  OpenTask* task_ = nullptr;
  const Rows* rows_ = nullptr;  // Of the scheduled loop whose body is being emitted.
  Value lane_loop_;             // That loop, unless this copy of its body is scalar.
};

}  // namespace

void apply_schedules(Kernel& kernel, const Target& target,
                     const std::function<TaskSchedule(TaskAnalysis&)>& schedule_for) {
  kernel = Applier(kernel, target, schedule_for).run();
}

}  // namespace ly::passes
