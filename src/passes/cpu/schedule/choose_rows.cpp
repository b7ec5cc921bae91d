#include "passes/cpu/schedule/choose_rows.h"

#include <algorithm>
#include <cmath>

#include "analysis/cost.h"
#include "ir/views.h"

namespace ly::passes {
namespace {

using namespace ir;
using analysis::LoopSummary;
using analysis::Site;

/// Four elements of a lane are one short vector.
constexpr int kShortestBlock = 4;
constexpr std::int64_t kLongRow = 256;
constexpr std::int64_t kSizeBudget = 400;  // For all copies of the bodies.
constexpr int kUsualBlock = 8;
/// Each lane is a stream through each array, and the processor follows only so many.
constexpr int kMostRows = 8;
constexpr int kFewStreams = 3;

/// Whether the writes, and most reads, move along their rows in elements that transpose well.
bool streams_along(LoopSummary& rows, Value columns) {
  const Kernel& k = rows.facts.kernel;
  int streams = 0;
  int others = 0;
  bool writes = false;
  for (const Site& site : rows.accesses) {
    if (!rows.facts.positions.is_inside(site.value, columns)) continue;
    const bool is_stream = rows.stride_of(site, For{k[columns]}.index()).value_or(HUGE_VAL) <= 4 &&
                           byte_size(k.array_of(k[site.value]).element) >= 4;
    if (site.writes && !is_stream) return false;
    writes |= site.writes;
    ++(is_stream ? streams : others);
  }
  return writes && streams >= others;
}

/// Fills in `own`, or says why a wavefront would not pay.
const char* size_wavefront(TaskAnalysis& task, Value loop, LoopSchedule& own) {
  const Kernel& k = task.kernel;
  const std::int64_t size = analysis::code_size(k, k[loop].body());
  if (kShortestBlock * size > kSizeBudget) return "its body is large";
  const std::optional<Wavefront>& front = task.wavefront(loop);
  if (!front) return "it is not two plain loops whose iterations meet at fixed distances";
  if (!runs_across_lanes(task.summary(loop), For{k[loop]}.index(), front->columns) ||
      !streams_along(task.summary(loop), front->columns)) {
    return "it does not move along rows of 32- or 64-bit elements";
  }
  const std::int64_t length = analysis::trip_count(k, k[front->columns]).value_or(INT32_MAX);
  const bool is_roomy = length >= kLongRow && kUsualBlock * size <= kSizeBudget;
  own = {
      .lanes = kMostRows, .block = is_roomy ? kUsualBlock : kShortestBlock, .is_wavefront = true};
  const std::int64_t lag = front->least_lag(own.block);
  if (lag > kLongestLag / 2) return "a row reaches too far ahead in another";
  own.lag = static_cast<int>(lag);
  // While lanes join and leave, they are no faster than scalar code.
  own.shortest = 2 * std::max(own.lanes * own.lag, own.block);
  const bool is_low = analysis::trip_count(k, k[loop]).value_or(own.lanes) < own.lanes;
  return is_low || length < own.shortest ? "it is too small" : nullptr;
}

}  // namespace

void choose_wavefronts(TaskAnalysis& task, const LaneCosts& costs, TaskSchedule& schedule) {
  const Kernel& k = task.kernel;
  for (const Value loop : task.loops) {
    const auto has_own_lanes = [&](Value inner) {
      return task.facts.positions.is_inside(inner, loop) &&
             (schedule.loops.contains(inner) || costs.asked_of(inner) != 0);
    };
    if (loop == task.parallel || costs.asked_of(loop) != 0 || task.lane_loop_of(loop, schedule) ||
        !has_loops(k, k[loop].body()) || std::ranges::any_of(task.loops, has_own_lanes)) {
      continue;
    }
    LoopSchedule own;
    const char* problem = size_wavefront(task, loop, own);
    // Rows that are contiguous and independent make better lanes as they are.
    const bool has_lanes = schedule.loops.contains(loop);
    if (problem == nullptr && (!has_lanes || own.lag != 0)) {
      schedule.loops[loop] = own;
    } else if (problem != nullptr && task.parallel && (k[task.parallel].flags & Ordered) != 0) {
      schedule.why_not[loop] = std::string("this is no wavefront, since ") + problem;
    }
  }
}

void choose_block(TaskAnalysis& task, const LaneCosts& costs, Value loop, LoopSchedule& schedule) {
  if (!task.may_block(loop, schedule)) return;
  const Kernel& k = task.kernel;
  LoopSummary& lanes = task.summary(loop);
  std::int64_t size = 0;
  std::int64_t shortest = INT64_MAX;
  for (const Value inner : task.loops) {
    if (!task.facts.positions.is_inside(inner, loop) ||
        !runs_across_lanes(lanes, lanes.indices[schedule.axis], inner)) {
      continue;
    }
    size += analysis::code_size(k, k[inner].body());
    shortest = std::min(shortest, analysis::trip_count(k, k[inner]).value_or(INT64_MAX));
  }
  int block = kUsualBlock;
  while (block >= kShortestBlock && (block * size > kSizeBudget || 4 * block > shortest))
    block /= 2;
  if (size == 0 || block < kShortestBlock) return;
  schedule.block = block;
  const auto is_stream = [](const Site& site) { return site.in_inner_loop; };
  if (costs.asked_of(loop) == 0 && std::ranges::count_if(lanes.accesses, is_stream) > kFewStreams) {
    schedule.lanes = std::min(schedule.lanes, kMostRows);
  }
}

}  // namespace ly::passes
