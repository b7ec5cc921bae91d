#include "passes/cpu/schedule/task_analysis.h"
#include "support/format.h"

namespace ly::passes {

using namespace ir;

std::string notes_on(const TaskSchedule& schedule, TaskAnalysis& task) {
  Notes notes = schedule.why_not;
  for (const auto& [loop, own] : schedule.loops) {
    if (own.has_tile()) {
      for (const Value sum : task.tile(own).sums) {
        notes[sum] = strf("this loop runs in tiles of {} rows by {} lanes, which share their reads",
                          own.tile.rows, own.lanes);
      }
    }
    if (own.is_wavefront) {
      const auto holds_it = [&](const auto& note) {
        return task.facts.positions.is_inside(loop, note.first);
      };
      std::erase_if(notes, holds_it);
    }
    if (own.lag != 0) {
      notes[loop] = strf("a wavefront: rows are lanes, each {} columns behind the last", own.lag);
      continue;
    }
    for (const Value inner : task.loops) {
      if (!task.is_blocked(inner, loop, own)) continue;
      notes[inner] = strf("rows are lanes, and take {} steps of this loop at a time", own.block);
    }
  }
  std::string text;
  for (const auto& [loop, note] : notes) {
    const std::string line =
        strf("// line {}: {}\n", task.kernel.where(task.kernel[loop]).line, note);
    if (!text.ends_with(line)) text += line;
  }
  return text;
}

}  // namespace ly::passes
