#include <algorithm>
#include <iterator>
#include <map>

#include "passes/cpu/bands/bands.h"
#include "passes/cpu/schedule/choose_tile.h"
#include "passes/cpu/schedule/task_analysis.h"
#include "passes/emit/remarks.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

std::size_t number_of(const TaskAnalysis& task) {
  return static_cast<std::size_t>(task.kernel[task.task].imm);
}

TaskSchedule schedule_for(TaskAnalysis& task) {
  const std::uint64_t seed = task.target.schedule_seed;
  return seed == 0 ? choose_schedule(task) : draw_schedule(task, seed + (number_of(task) << 32U));
}

/// Adds the last task of a variant that `is_banded`, and returns the array that it fills.
std::size_t add_sweeps(Kernel& kernel, const Target& target) {
  analysis::Facts facts(kernel);
  LaunchValues launch(kernel);
  Builder b(kernel);
  b.open();
  Values words;
  const auto bytes = [&] { return std::ssize(words) * byte_size(Scalar::i64); };
  for (const Value v : kernel.body.body) {
    TaskAnalysis task(facts, v, target);
    const TaskSchedule schedule = schedule_for(task);
    if (!why_unbanded(task, schedule, launch).empty()) continue;
    kernel.tasks[number_of(task)].sweep_at = bytes();
    std::ranges::copy(emit_sweep(task, schedule, launch, b), std::back_inserter(words));
  }
  const Axis axis{0, {std::ssize(words)}, {Digit{std::ssize(words), {1}}}};
  const int records = kernel.add_array({.name = "sweeps", .element = Scalar::i64, .axes = {axis}});
  for (int k = 0; const Value word : words) b.store(records, {b.i32(k++)}, word);
  Inst last{.op = Op::serial, .imm = std::ssize(kernel.tasks)};
  last.regions.push_back(b.close());
  kernel.tasks.emplace_back().sweep_at = bytes();
  kernel.reports.emplace_back();
  b.open();
  const Value task = b.emit(std::move(last));
  b.close();
  kernel.body.body.push_back(task);
  return static_cast<std::size_t>(records);
}

}  // namespace

void schedule_loops(Kernel& kernel, const Target& target) {
  widen_nests_for_tiles(kernel, target);
  const std::size_t records = target.fallbacks.is_banded ? add_sweeps(kernel, target) : 0;
  struct Verdict {
    std::string why_unbanded;
    std::int64_t bytes_per_iteration;
  };
  std::map<std::size_t, Verdict> verdicts;
  LaunchValues launch(kernel);
  apply_schedules(kernel, target, [&](TaskAnalysis& task) {
    TaskSchedule schedule = schedule_for(task);
    Verdict& verdict = verdicts[number_of(task)];
    verdict = {why_unbanded(task, schedule, launch), bytes_per_iteration(task)};
    if (target.fallbacks.is_banded) {
      for (auto& entry : schedule.loops) entry.second.is_non_temporal = false;
    }
    return schedule;
  });
  if (target.fallbacks.is_banded) kernel.arrays[records].slot = kernel.slot_count++;
  for (const auto& [number, verdict] : verdicts) {
    TaskInfo& task = kernel.tasks[number];
    task.may_be_banded = verdict.why_unbanded.empty();
    task.bytes_per_iteration = verdict.bytes_per_iteration;
    const auto kind = task.may_be_banded ? Remark::Kind::bandable : Remark::Kind::unbanded;
    remark(kernel, number, {kind, verdict.why_unbanded, task.where});
  }
}

}  // namespace ly::passes
