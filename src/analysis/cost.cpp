#include "analysis/cost.h"

#include <algorithm>

#include "ir/views.h"

namespace ly::analysis {

using namespace ir;

namespace {

constexpr double kUnknownTripCount = 16;
constexpr double kLongestEstimate = 1e12;

}  // namespace

std::optional<std::int64_t> trip_count(const Kernel& kernel, const Inst& loop) {
  if (loop.op != Op::for_) return std::nullopt;
  const auto begin = kernel.integer(For{loop}.begin());
  const auto end = kernel.integer(For{loop}.end());
  const auto step = kernel.integer(For{loop}.step());
  std::int64_t length = 0;
  if (!begin || !end || !step || __builtin_sub_overflow(*end, *begin, &length)) return std::nullopt;
  return length <= 0 ? 0 : (length - 1) / *step + 1;
}

std::span<const Block> usual_regions(const Inst& inst) {
  return std::span(inst.regions)
      .subspan(inst.op == Op::if_ && (inst.flags & Unlikely) != 0 ? 1 : 0);
}

std::int64_t code_size(const Kernel& kernel, const Block& block) {
  std::int64_t size = 0;
  for (const Value v : block.body) {
    const Inst& inst = kernel[v];
    size += has(inst.op, Library) ? info(inst.op).cost : 1;
    for (const Block& region : usual_regions(inst)) size += code_size(kernel, region);
  }
  return size;
}

double assumed_trip_count(const Kernel& kernel, const Inst& construct) {
  if (construct.op == Op::if_) return (construct.flags & Unlikely) != 0 ? 0.01 : 1;
  if (construct.op != Op::for_ && construct.op != Op::while_) return 1;
  const auto trips = trip_count(kernel, construct);
  return trips ? static_cast<double>(*trips) : kUnknownTripCount;
}

namespace {

/// Only one level of calls is followed, since they may recurse.
Cycles run_time(const Kernel& kernel, const Block& block, bool follows_calls) {
  Cycles total;
  for (const Value v : block.body) {
    const Inst& inst = kernel[v];
    total.count += info(inst.op).cost;
    total.is_guess |= inst.op == Op::while_ || inst.op == Op::call ||
                      (inst.op == Op::for_ && !trip_count(kernel, inst));
    if (inst.op == Op::call && follows_calls) {
      total.count += run_time(kernel, kernel.functions[inst.imm].body, false).count;
    }
    for (const Block& region : inst.regions) {
      const Cycles inner = run_time(kernel, region, follows_calls);
      total.count += inner.count * assumed_trip_count(kernel, inst);
      total.is_guess |= inner.is_guess;
    }
  }
  total.count = std::min(total.count, kLongestEstimate);
  return total;
}

}  // namespace

Cycles run_time(const Kernel& kernel, const Block& block) { return run_time(kernel, block, true); }

bool is_cheap_and_pure(const Kernel& kernel, const Block& block, int budget) {
  return std::ranges::all_of(block.body, [&](Value v) {
    budget -= info(kernel[v].op).cost;
    return has(kernel[v].op, Pure) && budget >= 0;
  });
}

}  // namespace ly::analysis
