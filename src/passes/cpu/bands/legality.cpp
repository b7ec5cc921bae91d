#include <algorithm>
#include <set>

#include "analysis/cost.h"
#include "analysis/failures.h"
#include "ir/views.h"
#include "passes/cpu/bands/bands.h"
#include "support/format.h"

namespace ly::passes {

using namespace ir;
using analysis::Contention;

namespace {

/// The first instruction that may raise an error, unless the launch can tell whether it will run.
Value unforeseen_failure(const Kernel& k, const Block& block, LaunchValues& launch,
                         bool is_foreseen = false) {
  for (const Value v : block.body) {
    const Inst& inst = k[v];
    if (analysis::may_raise(k, inst) && !(is_foreseen && inst.op == Op::fail)) return v;
    const bool is_guard = inst.op == Op::if_ && launch.contains(If{inst}.condition());
    for (const Block& region : inst.regions) {
      if (const Value found = unforeseen_failure(k, region, launch, is_guard)) return found;
    }
  }
  return {};
}

/// A task is measured when its launch is put off, before the tasks ahead of it have run.
bool is_measured_from_slots(TaskAnalysis& task, LaunchValues& launch) {
  const Kernel& k = task.kernel;
  Values needed = k[task.parallel].args;
  for (const Value v : Offloaded{k[task.task]}.prologue()) {
    if (k[v].op == Op::require) needed.push_back(Unary{k[v]}.operand());
  }
  for (const analysis::Test& test : task.plan(task.parallel).tests) {
    for (const auto& conditions : test) {
      for (const analysis::Polynomial& positive : conditions) {
        for (const auto& term : positive.terms()) {
          needed.insert(needed.end(), term.first.begin(), term.first.end());
        }
      }
    }
  }
  return std::ranges::all_of(needed, [&](Value v) { return launch.contains(v); });
}

}  // namespace

std::string why_unbanded(TaskAnalysis& task, const TaskSchedule& schedule, LaunchValues& launch) {
  const Kernel& k = task.kernel;
  const Block& body = k[task.task].body();
  if (!k.levels.empty()) return "the kernel uses sparse fields";
  bool prints = task.effects.prints;
  walk(k, body, [&](Value, const Inst& inst) {  // A notice of overflow is a `fail`.
    prints |= inst.op == Op::fail && !k.messages[static_cast<std::size_t>(inst.imm)].is_failure;
  });
  if (prints) return "it prints";
  if (analysis::run_time(k, body).is_guess) {
    return "it has a call, or an inner loop whose length is not a constant";
  }
  if (const Value v = unforeseen_failure(k, body, launch)) {
    return strf("line {} may raise an error", k.where(k[v]).line);
  }
  if (!task.parallel) return {};
  if (schedule.loops.at(task.parallel).has_tile()) return "it runs in tiles";
  if (schedule.threads != ThreadPolicy::balanced) return "its iterations may meet";
  for (const Value update : task.updates) {
    const Inst& atomic = k[update];
    const Contention contention = task.among_threads(update);
    const bool is_exact = !is_float(atomic.type.scalar) || is_extremum(atomic.combine);
    const bool is_copied = schedule.updates.at(update).memory == UpdateSchedule::Memory::privatized;
    if (contention == Contention::none) continue;
    if (contention == Contention::reduction && is_exact && !is_copied) continue;
    return strf("many iterations add to an element of '{}' (line {})", k.array_of(atomic).name,
                k.where(atomic).line);
  }
  if (!is_measured_from_slots(task, launch)) return "its range or its tests depend on memory";
  return {};
}

std::int64_t bytes_per_iteration(TaskAnalysis& task) {
  if (!task.parallel) return 0;
  const analysis::LoopSummary& loop = task.summary(task.parallel);
  const auto is_invariant = [&](Value index) { return loop.is_invariant(index); };
  std::set<std::int64_t> seen;
  std::int64_t total = 0;
  for (const analysis::Site& site : loop.accesses) {
    const Inst& access = task.kernel[site.value];
    if (std::ranges::all_of(site.indices, is_invariant) || !seen.insert(access.imm).second)
      continue;
    const Array& array = task.kernel.array_of(access);
    std::int64_t bytes = byte_size(array.element);
    // The axes that the loop's own do not cover hold components, or are those of inner loops.
    for (std::size_t axis = loop.indices.size(); axis < array.axes.size(); ++axis) {
      bytes *= std::max<std::int64_t>(array.axes[axis].extent.value, 1);
    }
    total += bytes;
  }
  return total;
}

}  // namespace ly::passes
