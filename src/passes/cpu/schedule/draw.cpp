// Random schedules, which reach what the cost model would never pick. Every draw is made whether or
// not it is used, so the variant with `atomic_scatter` gets the same loops.

#include <algorithm>
#include <map>
#include <random>

#include "ir/views.h"
#include "passes/cpu/schedule/task_analysis.h"

namespace ly::passes {
namespace {

using namespace ir;
using Memory = UpdateSchedule::Memory;

class Drawer {
 public:
  Drawer(TaskAnalysis& task, std::uint64_t seed)
      : task_(task), random_(seed), schedule_(task.plainest_schedule()) {}

  TaskSchedule run() {
    if (task_.parallel) draw_threads();
    for (const Value loop : task_.loops) draw_loop(loop);
    for (const Value update : task_.updates) draw_update(update);
    schedule_.is_banded = !one_in(4) && task_.band_width(schedule_);
    return std::move(schedule_);
  }

 private:
  /// The standard's distributions differ between libraries.
  std::size_t below(std::size_t count) { return random_() % count; }
  bool one_in(std::size_t count) { return below(count) == 0; }

  void draw_threads() {
    const ThreadPolicy stricter =
        one_in(2) ? ThreadPolicy::ordered_when_short : ThreadPolicy::blocks;
    schedule_.threads =
        std::max(task_.loosest_threads(), one_in(4) ? stricter : ThreadPolicy::balanced);
    schedule_.max_threads = one_in(8) ? 1 : task_.thread_limit();
  }

  void draw_loop(Value loop) {
    const bool is_parallel = loop == task_.parallel;
    const std::size_t axes = CountedLoop{task_.kernel[loop]}.axes();
    LoopSchedule own{.axis = is_parallel && task_.may_interchange() ? below(axes) : axes - 1};
    const int lanes = task_.target.lanes != 0 ? task_.target.lanes : kMostLanes >> below(6);
    if (is_parallel && lanes > 1 && draw_tile(own, lanes)) {
      schedule_.loops[loop] = own;
      return;
    }
    if (!one_in(3) && !task_.lane_loop_of(loop, schedule_) && lanes > 1) {
      if (task_.may_have_lanes(loop)) own.lanes = lanes;
      if (!one_in(3)) draw_queues(loop, own, lanes);
    }
    if (!is_parallel && !own.has_queues() && !task_.lane_loop_of(loop, schedule_) && lanes > 1) {
      draw_wavefront(loop, own, lanes);
    }
    if (own.has_queues() || own.is_wavefront) {
      schedule_.loops[loop] = own;
      return;
    }
    if (own.lanes == 1 && !is_parallel) return;
    if (own.lanes == 1 && one_in(3)) own.unroll = kMostUnrolled >> below(3);
    if (const std::size_t axis = below(axes); axis != own.axis && task_.may_strip_mine()) {
      own.strip_axis = axis;
    }
    own.tests_groups = one_in(2) && task_.group_tests(loop, own);
    own.has_scalar_fallback = one_in(2) && own.lanes > 1;
    if (!is_parallel && one_in(3)) own.shortest = static_cast<int>(below(12));
    if (one_in(2) && task_.may_block(loop, own)) own.block = kLongestBlock >> (1 + below(3));
    own.is_non_temporal = !one_in(4) && task_.may_bypass_caches(loop, own);
    schedule_.loops[loop] = own;
  }

  bool draw_tile(LoopSchedule& own, int lanes) {
    const int rows = 1 + static_cast<int>(below(4));
    const TileSchedule sizes{.rows = rows,
                             .strip = rows + static_cast<int>(below(8)),
                             .panel = 1 + static_cast<int>(below(24)),
                             .unroll = 1 << below(3),
                             .shortest = one_in(8) ? 4 : 0};
    const std::size_t pick = random_();
    if (one_in(4) || task_.why_no_tiles() != nullptr) return false;
    std::vector<LoopSchedule> legal;
    const auto offer = [&](std::optional<std::size_t> axis, Value loop) {
      LoopSchedule tiled{.lanes = lanes, .axis = own.axis, .strip_axis = axis, .tile = sizes};
      tiled.tile.loop = loop;
      if (task_.tile(tiled).problem == nullptr) legal.push_back(std::move(tiled));
    };
    for (std::size_t axis = 0; axis < task_.summary(task_.parallel).indices.size(); ++axis) {
      if (axis != own.axis) offer(axis, {});
    }
    for (const Value loop : task_.loops) {
      if (loop != task_.parallel) offer(std::nullopt, loop);
    }
    if (!legal.empty()) own = legal[pick % legal.size()];
    return !legal.empty();
  }

  void draw_wavefront(Value loop, LoopSchedule& own, int lanes) {
    const std::optional<Wavefront>& front = task_.wavefront(loop);
    if (!front || one_in(4)) return;
    const int block = 1 << below(4);
    const std::int64_t lag = front->least_lag(block) + (one_in(3) ? 1 : 0);
    if (lag > kLongestLag) return;
    // Wide groups would leave most rows of a small case to the scalar copy.
    own = {.lanes = task_.target.lanes != 0 ? lanes : 8 >> below(3),
           .shortest = one_in(4) ? static_cast<int>(below(12)) : 0,
           .block = block,
           .is_wavefront = true,
           .lag = static_cast<int>(lag)};
  }

  void draw_queues(Value loop, LoopSchedule& own, int lanes) {
    if (const std::optional<Sieve>& sieve = task_.sieve(loop)) {
      own.lanes = lanes;
      own.sifted_lanes = task_.may_have_lanes(*sieve) ? kMostLanes >> below(7) : 1;
    }
    if (loop != task_.parallel || !task_.may_refill()) return;
    const Refills stages = task_.refills(own);
    Values uncut;
    for (const Value v : task_.constructs) {
      const auto holds_it = [&](Value outer) { return task_.facts.positions.is_inside(v, outer); };
      if (one_in(3) || !stages.may_cut(v) || std::ranges::any_of(uncut, holds_it)) {
        uncut.push_back(v);
      } else {
        own.refills.insert(v);
      }
    }
  }

  void draw_update(Value update) {
    const Target& target = task_.target;
    UpdateSchedule& own = schedule_.updates[update];
    const bool wants_copy = privatizes_.emplace(task_.kernel[update].imm, !one_in(3)).first->second;
    const bool wants_plain = !one_in(4);
    if (task_.has_one_thread(schedule_) ||
        task_.among_threads(update) == analysis::Contention::none) {
      if (wants_plain) own.memory = Memory::plain;
    } else if ((wants_copy || target.deterministic) && !target.fallbacks.atomic_scatter &&
               task_.may_privatize(update)) {
      own.memory = Memory::privatized;
    }
    using enum UpdateSchedule::Accumulator;
    for (const auto accumulator : {chunk, row, inner_loop}) {
      if (one_in(2) && task_.may_accumulate(update, accumulator, schedule_)) {
        own.accumulator = accumulator;
      }
    }
    own.is_batched = one_in(2) && own.accumulator == none &&
                     task_.among_lanes(update, schedule_) == analysis::Contention::scatter;
  }

  TaskAnalysis& task_;
  std::mt19937_64 random_;
  TaskSchedule schedule_;
  std::map<std::int64_t, bool> privatizes_;  // By array.
};

}  // namespace

TaskSchedule draw_schedule(TaskAnalysis& task, std::uint64_t seed) {
  return Drawer(task, seed).run();
}

}  // namespace ly::passes
