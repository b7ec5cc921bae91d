#include "runtime/sharing.h"

#include <algorithm>
#include <cmath>

namespace ly::runtime {
namespace {

/// Reading a private copy, merging what changed and clearing it, at about 8 GB/s.
constexpr Nanoseconds kCopyCostPerByte{0.125};
/// What a compare-and-swap loop costs beyond a plain add, with little contention.
constexpr Nanoseconds kAtomicCost{8};
/// The atomic variant must first be compiled, which a short task would never repay.
constexpr Nanoseconds kWorkForAtomics = std::chrono::microseconds(500);

constexpr Nanoseconds kSmallestChunk = std::chrono::microseconds(2);
constexpr double kChunksPerThread = 32;
constexpr double kMostChunks = 1 << 30;

std::int64_t clamp_to_integer(double value, std::int64_t low, std::int64_t high) {
  if (value >= static_cast<double>(high)) return high;
  return std::max(static_cast<std::int64_t>(value), low);
}

}  // namespace

int thread_limit(const TaskInfo& task, const std::int64_t* measured, int available) {
  if (measured[kMeasureOneThread] != 0) return 1;
  if (task.policy != ThreadPolicy::balanced && measured[kMeasureIterations] <= kOrderedIterations) {
    return 1;
  }
  return task.max_threads > 0 ? std::min(task.max_threads, available) : available;
}

Sharing choose_sharing(const Workload& work, const SharingLimits& limits) {
  const auto most = static_cast<int>(std::min<std::int64_t>(work.max_threads, work.units));
  const auto worthwhile = static_cast<int>(clamp_to_integer(work.time / kWorkPerThread, 1, most));
  if (work.scatter_bytes == 0) {
    return {.threads = limits.always_share || work.time_is_unknown ? most : worthwhile};
  }

  const auto affordable =
      static_cast<int>(std::min<std::int64_t>(most - 1, limits.copy_budget / work.scatter_bytes));
  const std::int64_t pairs = work.reach == 0 ? 0 : work.units / work.reach / 2;
  if (limits.always_share) {
    if (pairs > 1) return {.threads = most, .in_turns = true};
    if (affordable > 0 || most == 1 || !limits.may_use_atomics) return {.threads = affordable + 1};
    return {.threads = most, .atomic = true};
  }

  Sharing best;
  Nanoseconds best_time = work.time;
  const auto consider = [&](Sharing sharing, Nanoseconds extra_work) {
    const Nanoseconds time = (work.time + extra_work) / sharing.threads + kWorkPerThread;
    if (time >= best_time) return;
    best = sharing;
    best_time = time;
  };
  const Nanoseconds per_copy = kCopyCostPerByte * static_cast<double>(work.scatter_bytes);
  // Copies are merged at the speed of memory, which more threads do little for.
  for (int copies = 1; copies <= std::min(affordable, worthwhile - 1); ++copies) {
    consider({.threads = copies + 1}, per_copy * copies * std::sqrt(copies));
  }
  if (pairs > 1 && worthwhile > 1) {
    const auto threads = static_cast<int>(std::min<std::int64_t>(worthwhile, pairs));
    // Each turn ends with a wait, of about half a chunk.
    const auto chunk = static_cast<double>(turn_chunk_units(work, threads));
    const Nanoseconds wait = work.time * chunk / static_cast<double>(work.units) + kWorkPerThread;
    consider({.threads = threads, .in_turns = true}, wait * (threads - 1));
  }
  if (limits.may_use_atomics && work.time >= kWorkForAtomics) {
    consider({.threads = worthwhile, .atomic = true}, kAtomicCost * work.scatter_updates);
  }
  return best;
}

int fixed_parts(const TaskInfo& task, const std::int64_t* measured, std::int64_t scatter_bytes,
                std::int64_t copy_budget) {
  constexpr double kLeastCyclesPerPart = 50000;
  constexpr double kCyclesPerCopiedByte = 4;  // Merging then takes about a tenth of the time.
  if (scatter_bytes == 0 || thread_limit(task, measured, kMostFixedParts) == 1) return 1;
  // The size of a pool depends on its past, which a run that was resumed does not share.
  if (std::ranges::any_of(task.scatters, &ScatterTarget::farthest_end)) return 1;
  const std::int64_t units = measured[kMeasureUnits];
  const double cycles = static_cast<double>(task.cost_per_unit) * static_cast<double>(units);
  const double each =
      std::max(kLeastCyclesPerPart, kCyclesPerCopiedByte * static_cast<double>(scatter_bytes));
  const auto most =
      std::min<std::int64_t>({kMostFixedParts, units, 1 + copy_budget / scatter_bytes});
  return static_cast<int>(clamp_to_integer(cycles / each, 1, most));
}

std::int64_t fixed_slice_units(const TaskInfo& task) {
  constexpr std::int64_t kCyclesPerSlice = 1 << 21;
  return std::max<std::int64_t>(kCyclesPerSlice / task.cost_per_unit, 1);
}

std::int64_t balanced_chunk_units(const Workload& work, int threads) {
  double per_thread = std::clamp(work.time / threads / kSmallestChunk, 1.0, kChunksPerThread);
  per_thread = std::max(per_thread, std::min(work.time / kSlice, kMostChunks) / threads);
  if (work.time_is_unknown) per_thread = std::max(per_thread, 8 * kChunksPerThread);
  return divide_up(work.units, static_cast<std::int64_t>(per_thread) * threads);
}

std::int64_t turn_chunk_units(const Workload& work, int threads) {
  return std::max(balanced_chunk_units(work, threads), work.reach);
}

std::int64_t block_units(std::int64_t units, std::int64_t iterations, int max_threads) {
  const std::int64_t iterations_per_unit = std::max<std::int64_t>(iterations / units, 1);
  return std::max(divide_up(units, max_threads),
                  divide_up(kOrderedIterations, iterations_per_unit));
}

std::int64_t slice_units(Nanoseconds per_unit) {
  return clamp_to_integer(kSlice / per_unit, 1, std::int64_t{1} << 40);
}

}  // namespace ly::runtime
