// A schedule as text:
//
//   threads balanced limit 4 banded
//   loop 0 lanes 16 axis 1 strips 0 group_tests scalar_fallback non_temporal refill 0 refill 2
//   loop 1 lanes 8 axis 0 sifted 8
//   loop 0 lanes 16 axis 1 strips 0 tile 6 strip 258 panel 256 unroll 4 shortest 8
//   loop 0 lanes 16 axis 0 tile 6 rows_of 1 strip 258 panel 256
//   loop 1 lanes 8 axis 0 block 4 wavefront 5
//   update 0 privatized accumulator row

#include <algorithm>
#include <array>
#include <span>

#include "ir/scanner.h"
#include "ir/spelling.h"
#include "passes/cpu/schedule/task_analysis.h"
#include "support/format.h"

namespace ly::passes {
namespace {

using namespace ir;

constexpr std::array<std::string_view, 3> kMemoryNames = {"atomic", "privatized", "plain"};
constexpr std::array<std::string_view, 4> kAccumulatorNames = {"none", "chunk", "row",
                                                               "inner_loop"};

std::string text_of(const TileSchedule& tile, const TaskAnalysis& task) {
  std::string text = strf(" tile {}", tile.rows);
  if (tile.loop) {
    text += strf(" rows_of {}", std::ranges::find(task.loops, tile.loop) - task.loops.begin());
  }
  text += strf(" strip {} panel {}", tile.strip, tile.panel);
  if (tile.unroll != 1) text += strf(" unroll {}", tile.unroll);
  return tile.shortest != 0 ? text + strf(" shortest {}", tile.shortest) : text;
}

std::string text_of(const LoopSchedule& loop, const TaskAnalysis& task) {
  std::string text = strf("lanes {} axis {}", loop.lanes, loop.axis);
  if (loop.strip_axis) text += strf(" strips {}", *loop.strip_axis);
  if (loop.unroll != 1) text += strf(" unroll {}", loop.unroll);
  if (loop.tests_groups) text += " group_tests";
  if (loop.has_scalar_fallback) text += " scalar_fallback";
  if (loop.is_non_temporal) text += " non_temporal";
  if (loop.shortest != 0) text += strf(" shortest {}", loop.shortest);
  if (loop.sifted_lanes != 0) text += strf(" sifted {}", loop.sifted_lanes);
  for (std::size_t n = 0; n < task.constructs.size(); ++n) {
    if (loop.refills.contains(task.constructs[n])) text += strf(" refill {}", n);
  }
  if (loop.block != 1) text += strf(" block {}", loop.block);
  if (loop.is_wavefront) text += strf(" wavefront {}", loop.lag);
  return loop.has_tile() ? text + text_of(loop.tile, task) : text;
}

std::string text_of(const UpdateSchedule& update, const TaskAnalysis& /*task*/) {
  std::string text(kMemoryNames[static_cast<std::size_t>(update.memory)]);
  if (update.accumulator != UpdateSchedule::Accumulator::none) {
    text +=
        strf(" accumulator {}", kAccumulatorNames[static_cast<std::size_t>(update.accumulator)]);
  }
  return update.is_batched ? text + " batched" : text;
}

class Reader {
 public:
  Reader(std::string_view text, const TaskAnalysis& task)
      : in_(text), task_(task), schedule_(task.plainest_schedule()) {}

  TaskSchedule run() {
    in_.skip_blank_lines();
    in_.expect("threads");
    schedule_.threads = named<ThreadPolicy>(kThreadPolicyNames);
    if (in_.accept("limit")) schedule_.max_threads = number();
    schedule_.is_banded = in_.accept("banded");
    for (in_.skip_blank_lines(); !in_.at_end(); in_.skip_blank_lines()) {
      if (in_.accept("loop")) {
        read(schedule_.loops[numbered(task_.loops, "loop")]);
      } else {
        in_.expect("update");
        read(schedule_.updates[numbered(task_.updates, "update")]);
      }
    }
    return std::move(schedule_);
  }

 private:
  int number() {
    const std::int64_t value = in_.integer();
    if (value < 0 || value > INT32_MAX) in_.fail(strf("{} is out of range", value));
    return static_cast<int>(value);
  }

  Value numbered(const Values& all, const char* what) {
    const auto position = static_cast<std::size_t>(number());
    if (position >= all.size()) in_.fail(strf("the task has no {} {}", what, position));
    return all[position];
  }

  template <class Enum>
  Enum named(std::span<const std::string_view> names) {
    const std::string_view word = in_.word();
    const auto found = std::ranges::find(names, word);
    if (found == names.end())
      in_.fail(strf("expected a word such as '{}', not '{}'", names[1], word));
    return static_cast<Enum>(found - names.begin());
  }

  void read(LoopSchedule& loop) {
    in_.expect("lanes");
    loop.lanes = number();
    if (in_.accept("axis")) loop.axis = static_cast<std::size_t>(number());
    if (in_.accept("strips")) loop.strip_axis = static_cast<std::size_t>(number());
    if (in_.accept("unroll")) loop.unroll = number();
    loop.tests_groups = in_.accept("group_tests");
    loop.has_scalar_fallback = in_.accept("scalar_fallback");
    loop.is_non_temporal = in_.accept("non_temporal");
    if (in_.accept("shortest")) loop.shortest = number();
    if (in_.accept("sifted")) loop.sifted_lanes = number();
    while (in_.accept("refill")) loop.refills.insert(numbered(task_.constructs, "construct"));
    if (in_.accept("block")) loop.block = number();
    loop.is_wavefront = in_.accept("wavefront");
    if (loop.is_wavefront) loop.lag = number();
    if (in_.accept("tile")) read(loop.tile);
  }

  void read(TileSchedule& tile) {
    tile.rows = number();
    if (in_.accept("rows_of")) tile.loop = numbered(task_.loops, "loop");
    in_.expect("strip");
    tile.strip = number();
    in_.expect("panel");
    tile.panel = number();
    if (in_.accept("unroll")) tile.unroll = number();
    if (in_.accept("shortest")) tile.shortest = number();
  }

  void read(UpdateSchedule& update) {
    update.memory = named<UpdateSchedule::Memory>(kMemoryNames);
    if (in_.accept("accumulator")) {
      update.accumulator = named<UpdateSchedule::Accumulator>(kAccumulatorNames);
    }
    update.is_batched = in_.accept("batched");
  }

  Scanner in_;
  const TaskAnalysis& task_;
  TaskSchedule schedule_;
};

}  // namespace

std::string print(const TaskSchedule& schedule, const TaskAnalysis& task) {
  std::string text;
  const auto end_line = [&](Value v) {
    const int line = task.kernel.where(task.kernel[v]).line;
    text += line == 0 ? "\n" : strf("  // line {}\n", line);
  };
  const auto list = [&](const char* what, const Values& all, const auto& entries) {
    for (std::size_t n = 0; n < all.size(); ++n) {
      const auto entry = entries.find(all[n]);
      if (entry == entries.end()) continue;
      text += strf("{} {} {}", what, n, text_of(entry->second, task));
      end_line(all[n]);
    }
  };
  text = strf("threads {}", kThreadPolicyNames[static_cast<std::size_t>(schedule.threads)]);
  if (schedule.max_threads != 0) text += strf(" limit {}", schedule.max_threads);
  if (schedule.is_banded) text += " banded";
  end_line(task.task);
  list("loop", task.loops, schedule.loops);
  list("update", task.updates, schedule.updates);
  return text;
}

TaskSchedule parse_schedule(std::string_view text, const TaskAnalysis& task) {
  return Reader(text, task).run();
}

}  // namespace ly::passes
