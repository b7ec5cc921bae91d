#pragma once

// The policy for using threads, as pure functions of a task's size.

#include <cstdint>

#include "runtime/clock.h"
#include "support/kernel_abi.h"

namespace ly::runtime {

/// The least work that pays for handing it to a spinning worker.
constexpr Nanoseconds kWorkPerThread = std::chrono::microseconds(3);
/// The least work that pays for waking the workers.
constexpr Nanoseconds kWorkToWake = std::chrono::microseconds(40);
/// A thread looks for an interruption after about this much work.
constexpr Nanoseconds kSlice = std::chrono::milliseconds(1);

/// What is left of a parallel task.
struct Workload {
  std::int64_t units = 0;
  Nanoseconds time{};            ///< On one thread.
  bool time_is_unknown = false;  ///< Then `time` is only a lower bound.
  int max_threads = 1;
  std::int64_t scatter_bytes = 0;  ///< The size of one thread's private copies.
  double scatter_updates = 0;
  std::int64_t reach = 0;  ///< See `measure_reach`.
};

struct SharingLimits {
  std::int64_t copy_budget = 0;  ///< Bytes, for the private copies of all threads.
  bool may_use_atomics = true;
  bool always_share = false;
};

struct Sharing {
  int threads = 1;
  bool atomic = false;  ///< Scatter with atomics; otherwise all threads but one get copies.
  /// Scatter in place, first from the even chunks and then from the odd ones, which is safe when no
  /// chunk is shorter than the reach.
  bool in_turns = false;

  bool operator==(const Sharing&) const = default;
};

/// The most threads that the task's schedule allows, given what its measure function wrote.
int thread_limit(const TaskInfo& task, const std::int64_t* measured, int available);

/// The quickest way to run the work.
Sharing choose_sharing(const Workload& work, const SharingLimits& limits);

/// How many parts a deterministic run cuts a task with private copies into.
constexpr int kMostFixedParts = 32;
int fixed_parts(const TaskInfo& task, const std::int64_t* measured, std::int64_t scatter_bytes,
                std::int64_t copy_budget);
/// As `slice_units`, from the compiler's estimate and not from a clock.
std::int64_t fixed_slice_units(const TaskInfo& task);

/// The size of the chunks that `threads` threads balance the work with.
std::int64_t balanced_chunk_units(const Workload& work, int threads);

/// The size of the chunks of `Sharing::in_turns`.
std::int64_t turn_chunk_units(const Workload& work, int threads);

/// The size of the blocks of `ThreadPolicy::blocks`.
std::int64_t block_units(std::int64_t units, std::int64_t iterations, int max_threads);

/// How many units take about `kSlice`; at least one.
std::int64_t slice_units(Nanoseconds per_unit);

constexpr std::int64_t divide_up(std::int64_t a, std::int64_t b) {
  return a / b + (a % b != 0 ? 1 : 0);
}

}  // namespace ly::runtime
