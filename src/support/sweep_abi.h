#pragma once

// What a kernel's variant that `is_banded` tells the runtime of each task, before any of them runs.
// It is all that the runtime needs to let bands of several tasks take turns. The
// variant's last task writes it to the address in the last slot, and its own `sweep_at` is the
// size.

#include <cstdint>

namespace ly {

/// Accesses to one array. For each slowest index `s` from `first` to before `end`, they stay
/// within the addresses from `low + s * stride` to before `high + s * stride`.
struct TouchRecord {
  std::int64_t writes;
  std::int64_t first;
  std::int64_t end;
  std::int64_t stride;
  std::int64_t low;
  std::int64_t high;
};

/// Lies at the byte `TaskInfo::sweep_at`, and is followed by its touches. The task's units form
/// equal slabs, each of which runs `indices_per_slab` values of the slowest index, from `first` to
/// before `end`.
struct SweepRecord {
  /// Not 0 if the task may raise an error, or if the arithmetic of an index may overflow.
  std::int64_t is_unsafe;
  std::int64_t first;
  std::int64_t end;
  std::int64_t indices_per_slab;
  std::int64_t touches;
};

}  // namespace ly
