#include "passes/grid/wide_threads.h"

#include <algorithm>

#include "analysis/cost.h"
#include "ir/views.h"

namespace ly::passes {
namespace {

using namespace ir;

constexpr int kMostIterations = 4;
constexpr int kWidestAccess = 16;
/// Past this, arithmetic hides the latency of memory, and more threads serve better.
constexpr std::int64_t kLargestBody = 64;
/// A shorter loop does not fill a device even with a thread for each iteration.
constexpr std::int64_t kFewestIterations = 4096;

bool is_straight(const Kernel& kernel, const Block& body) {
  return analysis::code_size(kernel, body) <= kLargestBody &&
         std::ranges::all_of(body.body, [&](Value v) {
           const Inst& inst = kernel[v];
           return (has(inst.op, Pure) && inst.results.empty()) || inst.op == Op::load ||
                  inst.op == Op::store || inst.op == Op::atomic;
         });
}

bool is_short(const Kernel& kernel, const Values& bounds) {
  double count = 1;
  for (std::size_t i = 0; i < bounds.size(); i += 2) {
    const auto begin = kernel.integer(bounds[i]);
    const auto end = kernel.integer(bounds[i + 1]);
    if (!begin || !end) return false;
    count *= static_cast<double>(*end) - static_cast<double>(*begin);
  }
  return count < kFewestIterations;
}

/// Whether an access steps with the loop's last index, from an element whose number is a multiple
/// of `width`.
bool streams(const analysis::LoopSummary& loop, const analysis::Site& site, std::int64_t begin,
             int width) {
  const Kernel& kernel = loop.facts.kernel;
  const Array& array = kernel.array_of(kernel[site.value]);
  const Value last = loop.indices.back();
  if (!(array.padded || array.aligned) || array.level >= 0 || array.offset % width != 0 ||
      std::ranges::count(site.indices, last) != 1) {
    return false;
  }
  for (std::size_t i = 0; i < array.axes.size(); ++i) {
    const Axis& axis = array.axes[i];
    const Quantity stride = axis.digits[0].stride;
    const Value index = site.indices[i];
    const bool is_unit = stride.is_known() && stride.value == 1;
    const bool is_whole = stride.is_known() ? stride.value % width == 0 : array.aligned;
    const bool fits = index == last
                          ? is_unit && (begin - axis.first) % width == 0
                          : is_whole && (loop.is_index(index) || loop.is_invariant(index));
    if (axis.digits.size() != 1 || !fits) return false;
  }
  return true;
}

}  // namespace

int iterations_per_thread(const analysis::LoopSummary& loop, const analysis::LockstepPlan& plan) {
  const Kernel& kernel = loop.facts.kernel;
  const Inst& inst = kernel[loop.loop];
  if (loop.indices.empty() || plan.tier != Tier::independent || is_short(kernel, inst.args) ||
      !is_straight(kernel, inst.body())) {
    return 1;
  }
  std::vector<const analysis::Site*> moving;
  int width = kMostIterations;
  for (const analysis::Site& site : loop.accesses) {
    if (std::ranges::all_of(site.indices, [&](Value v) { return loop.is_invariant(v); })) continue;
    const auto contention = plan.contention.find(site.value);
    if (contention != plan.contention.end() && contention->second != analysis::Contention::none) {
      return 1;
    }
    moving.push_back(&site);
    width = std::min(width, kWidestAccess / byte_size(kernel.array_of(kernel[site.value]).element));
  }
  const CountedLoop ranges{inst};
  const auto begin = kernel.integer(ranges.begin(ranges.axes() - 1));
  const auto end = kernel.integer(ranges.end(ranges.axes() - 1));
  if (moving.empty() || !begin) return 1;
  // A tail in every row would be a loop whose threads lie far apart.
  if (loop.indices.size() > 1 && end && (*end - *begin) % width != 0) return 1;
  const auto fits = [&](const analysis::Site* site) { return streams(loop, *site, *begin, width); };
  return std::ranges::all_of(moving, fits) ? width : 1;
}

}  // namespace ly::passes
