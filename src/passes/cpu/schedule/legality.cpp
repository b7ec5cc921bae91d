#include <algorithm>
#include <bit>
#include <map>

#include "ir/views.h"
#include "passes/cpu/schedule/task_analysis.h"
#include "support/format.h"

namespace ly::passes {
namespace {

using namespace ir;
using Memory = UpdateSchedule::Memory;

bool is_power_of_two(int n, int most) {
  return n >= 1 && n <= most && std::has_single_bit(static_cast<unsigned>(n));
}

const char* problem_with_threads(const TaskSchedule& schedule, TaskAnalysis& task) {
  if ((schedule.threads == ThreadPolicy::serial) == static_cast<bool>(task.parallel)) {
    return "only a task with no parallel loop is serial";
  }
  if (schedule.threads < task.loosest_threads()) return "its iterations need more order";
  const int limit = task.thread_limit();
  const bool exceeds = schedule.max_threads == 0 || schedule.max_threads > limit;
  if (schedule.max_threads < 0 || (limit != 0 && exceeds)) return "it may not have so many threads";
  return nullptr;
}

const char* problem_with_queues(Value loop, const LoopSchedule& own, TaskAnalysis& task) {
  if (own.lanes == 1 || own.strip_axis || own.tests_groups || own.has_scalar_fallback ||
      own.shortest != 0) {
    return "a loop with queues has lanes, and one version of its body";
  }
  if (own.sifted_lanes != 0) {
    const std::optional<Sieve>& sieve = task.sieve(loop);
    if (!sieve) return "it is no sieve";
    if (!is_power_of_two(own.sifted_lanes, task.may_have_lanes(*sieve) ? kMostLanes : 1)) {
      return "its work cannot have so many lanes";
    }
  }
  if (own.refills.empty()) return nullptr;
  if (loop != task.parallel || !task.may_refill()) return "its iterations must keep their order";
  const Refills stages = task.refills({.axis = own.axis});
  for (const Value v : task.constructs) {
    const auto is_inside = [&](Value cut) { return task.facts.positions.is_inside(cut, v); };
    if (own.refills.contains(v) ? !stages.may_cut(v)
                                : std::ranges::any_of(own.refills, is_inside)) {
      return "it cannot be cut into those stages";
    }
  }
  return nullptr;
}

const char* problem_with_tile(Value loop, const LoopSchedule& own, TaskAnalysis& task) {
  constexpr int kMostEntries = 1024;  // They are on the stack.
  const TileSchedule& sizes = own.tile;
  if (loop != task.parallel || own.lanes == 1 || own.has_queues()) {
    return "tiles need a parallel loop with lanes, and no queues";
  }
  if (own.strip_axis.has_value() == static_cast<bool>(sizes.loop) || sizes.loop == loop) {
    return "the rows of a tile are along one other axis, or one inner loop";
  }
  if (sizes.rows > sizes.strip || sizes.strip > kMostEntries || sizes.panel < 1 ||
      sizes.panel > kMostEntries || !is_power_of_two(sizes.unroll, kMostUnrolled)) {
    return "its tiles cannot have those sizes";
  }
  const char* problem = task.why_no_tiles();
  return problem != nullptr ? problem : task.tile(own).problem;
}

const char* problem_with_wavefront(Value loop, const LoopSchedule& own, TaskAnalysis& task) {
  const std::optional<Wavefront>& front = task.wavefront(loop);
  if (!front) return "it is no wavefront";
  if (own.has_queues() || own.has_tile() || own.tests_groups || own.has_scalar_fallback) {
    return "a wavefront has no queues, tiles or tests";
  }
  const bool fits = own.lag >= front->least_lag(own.block) && own.lag <= kLongestLag;
  return fits ? nullptr : "its rows cannot have that lag";
}

const char* problem_with_loop(Value loop, const TaskSchedule& schedule, TaskAnalysis& task) {
  const LoopSchedule& own = schedule.loops.at(loop);
  const std::size_t axes = CountedLoop{task.kernel[loop]}.axes();
  if (!is_power_of_two(own.lanes, kMostLanes)) return "lanes must be a power of two, up to 64";
  if (!is_power_of_two(own.unroll, own.lanes == 1 ? kMostUnrolled : 1)) {
    return "only scalar code is unrolled, by a power of two up to 8";
  }
  if (own.shortest != 0 && loop == task.parallel) return "its chunks must all round alike";
  if (own.axis >= axes || own.strip_axis >= axes) return "it has no such axis";
  if (own.lanes == 1 && loop != task.parallel) return "an inner loop is listed only for its lanes";
  if (own.lanes > 1 && own.sifted_lanes == 0 && !own.is_wavefront && !task.may_have_lanes(loop))
    return "its iterations cannot be lanes";
  for (const auto& [outer, around] : schedule.loops) {
    if (around.lanes > 1 && task.facts.positions.is_inside(loop, outer)) {
      return "a loop around it has lanes already";
    }
  }
  if (own.axis != axes - 1 && !task.may_interchange()) return "its axes must keep their order";
  if (own.strip_axis && (own.strip_axis == own.axis || !task.may_strip_mine())) {
    return "that axis cannot be strip-mined";
  }
  if (own.tests_groups && !task.group_tests(loop, own)) return "there is no test for a group";
  if (own.is_non_temporal && !task.may_bypass_caches(loop, own)) {
    return "none of its stores can bypass the caches";
  }
  if (!is_power_of_two(own.block, kLongestBlock) || (own.block > 1 && !task.may_block(loop, own))) {
    return "its inner loops cannot run in such blocks";
  }
  if (own.is_wavefront) return problem_with_wavefront(loop, own, task);
  if (own.lag != 0) return "only a wavefront has a lag";
  if (own.has_tile()) return problem_with_tile(loop, own, task);
  return own.has_queues() ? problem_with_queues(loop, own, task) : nullptr;
}

const char* problem_with_update(Value update, const TaskSchedule& schedule, TaskAnalysis& task) {
  const UpdateSchedule& own = schedule.updates.at(update);
  const bool is_alone = task.has_one_thread(schedule);
  if (own.memory == Memory::plain && !is_alone &&
      task.among_threads(update) != analysis::Contention::none) {
    return "other threads may reach its element";
  }
  const bool may_privatize =
      !is_alone && !task.target.fallbacks.atomic_scatter && task.may_privatize(update);
  if (own.memory == Memory::privatized && !may_privatize) return "it cannot be privatized";
  if (own.memory != Memory::privatized && may_privatize && task.target.deterministic) {
    return "a deterministic run needs it privatized";
  }
  if (!task.may_accumulate(update, own.accumulator, schedule)) {
    return "its element changes, or is read, while the accumulator would stand for it";
  }
  if (own.is_batched && task.among_lanes(update, schedule) != analysis::Contention::scatter) {
    return "only a scatter among lanes can wait for the end of its block";
  }
  return nullptr;
}

/// One thread makes its privatized updates in place, where an atomic of another could meet them.
bool mixes_copies_and_atomics(const TaskSchedule& schedule, TaskAnalysis& task) {
  std::map<std::int64_t, bool> is_privatized;  // By array.
  for (const auto& [update, own] : schedule.updates) {
    if (!task.may_privatize(update)) continue;
    const bool is_own = own.memory == Memory::privatized;
    if (is_privatized.emplace(task.kernel[update].imm, is_own).first->second != is_own) return true;
  }
  return false;
}

}  // namespace

std::string problem_with(const TaskSchedule& schedule, TaskAnalysis& task) {
  const auto at = [&](Value v, const char* what, const char* problem) {
    return strf("the {} of line {}: {}", what, task.kernel.where(task.kernel[v]).line, problem);
  };
  if (const char* problem = problem_with_threads(schedule, task))
    return at(task.task, "task", problem);
  for (const auto& entry : schedule.loops) {
    if (const char* problem = problem_with_loop(entry.first, schedule, task)) {
      return at(entry.first, "loop", problem);
    }
  }
  for (const Value update : task.updates) {
    if (const char* problem = problem_with_update(update, schedule, task)) {
      return at(update, "update", problem);
    }
  }
  if (mixes_copies_and_atomics(schedule, task)) {
    return at(task.task, "task", "the scatters to one array must all be privatized, or none");
  }
  if (schedule.is_banded && !task.band_width(schedule)) {
    return at(task.task, "task", "its privatized updates lie in no band");
  }
  return {};
}

}  // namespace ly::passes
