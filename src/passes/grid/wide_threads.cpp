#include "passes/grid/wide_threads.h"

#include <algorithm>

#include "analysis/cost.h"
#include "ir/views.h"
#include "passes/grid/iteration_space.h"

namespace ly::passes {
namespace {

using namespace ir;

constexpr int kMostIterations = 4;
constexpr int kWidestAccess = 16;
/// Past this, arithmetic hides the latency of memory, and more threads serve better.
constexpr std::int64_t kLargestBody = 64;
/// The ends of a row are a loop whose threads lie far apart, so they must be a small part.
constexpr std::int64_t kShortestRaggedRow = 128;

bool is_straight(const Kernel& kernel, const Block& body) {
  return analysis::code_size(kernel, body) <= kLargestBody &&
         std::ranges::all_of(body.body, [&](Value v) {
           const Inst& inst = kernel[v];
           return (has(inst.op, Pure) && inst.results.empty()) || inst.op == Op::load ||
                  inst.op == Op::store || inst.op == Op::atomic;
         });
}

/// If an access steps with the loop's last index along aligned rows, its place in the row when that
/// index is 0.
std::optional<std::int64_t> place_in_row(analysis::LoopSummary& loop, const analysis::Site& site,
                                         int width) {
  const Kernel& kernel = loop.facts.kernel;
  const Array& array = kernel.array_of(kernel[site.value]);
  const Value last = loop.indices.back();
  if (!(array.padded || array.aligned) || array.level >= 0 || array.offset % width != 0) {
    return std::nullopt;
  }
  std::optional<std::int64_t> place;
  for (std::size_t i = 0; i < array.axes.size(); ++i) {
    const Axis& axis = array.axes[i];
    const Quantity stride = axis.digits[0].stride;
    const auto shift =
        (loop.facts.indices.polynomial(site.indices[i]) - analysis::Polynomial(last)).constant();
    const bool is_whole = stride.is_known() ? stride.value % width == 0 : array.aligned;
    if (axis.digits.size() != 1) return std::nullopt;
    if (shift && stride == Quantity{1}) {
      place = *shift - axis.first;
    } else if (!is_whole || loop.usual_step(site.indices[i], last) != 0) {
      return std::nullopt;
    }
  }
  return place;
}

}  // namespace

ThreadWidth width_of_threads(analysis::LoopSummary& loop, const analysis::LockstepPlan& plan) {
  const Kernel& kernel = loop.facts.kernel;
  const Inst& inst = kernel[loop.loop];
  if (loop.indices.empty() || plan.tier != Tier::independent || is_short(kernel, inst.args) ||
      !is_straight(kernel, inst.body())) {
    return {};
  }
  std::vector<const analysis::Site*> moving;
  int width = kMostIterations;
  for (const analysis::Site& site : loop.accesses) {
    if (std::ranges::all_of(site.indices, [&](Value v) { return loop.is_invariant(v); })) continue;
    const auto contention = plan.contention.find(site.value);
    if (contention != plan.contention.end() && contention->second != analysis::Contention::none) {
      return {};
    }
    moving.push_back(&site);
    width = std::min(width, kWidestAccess / byte_size(kernel.array_of(kernel[site.value]).element));
  }
  const CountedLoop ranges{inst};
  const auto begin = kernel.integer(ranges.begin(ranges.axes() - 1));
  const auto end = kernel.integer(ranges.end(ranges.axes() - 1));
  if (moving.empty() || !begin) return {};

  // The writes must be wide, and start the groups. A read may be shifted, or clamped at the edge.
  std::ranges::partition(moving, &analysis::Site::writes);
  const auto first = place_in_row(loop, *moving[0], width);
  std::size_t wide = 0;
  for (const analysis::Site* site : moving) {
    const auto place = first ? place_in_row(loop, *site, width) : std::nullopt;
    const bool is_aligned = first && place && (*place - *first) % width == 0;
    if (site->writes ? !is_aligned : !place && loop.stride_of(*site, loop.indices.back()) != 1) {
      return {};
    }
    wide += is_aligned ? 1 : 0;
  }
  if (!first || 2 * wide < moving.size()) return {};
  const auto head = static_cast<int>(-(*begin + *first) & (width - 1));
  const bool is_ragged = end && (head != 0 || (*end - *begin) % width != 0);
  if (loop.indices.size() > 1 && is_ragged && *end - *begin < kShortestRaggedRow) return {};
  return {width, head};
}

}  // namespace ly::passes
