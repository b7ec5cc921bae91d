#pragma once

// An order for the work of several tasks in which each finds in the caches what the one before has
// left there. It is a pure function of the addresses that they reach.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "runtime/spans.h"
#include "support/sweep_abi.h"

namespace ly::runtime {

/// A task as slabs of work that may run in any order, and the memory that each may reach.
struct Sweep {
  /// Slab `k`, if it is among `slabs`, stays within `bytes` moved on by `k * stride`.
  struct Touch {
    bool writes = false;
    Span slabs;
    std::int64_t stride = 0;  ///< Not negative.
    Span bytes;

    Span bytes_of(Span some_slabs) const;
    Span slabs_that_meet(Span some_bytes) const;
  };

  Sweep() = default;
  Sweep(const SweepRecord& record, std::span<const TouchRecord> records);

  std::int64_t slabs = 0;
  std::vector<Touch> touches;
};

struct Step {
  std::size_t sweep = 0;
  Span slabs;
};

/// Steps for one thread, in order.
using Strand = std::vector<Step>;

/// Work that starts when the phase before has ended.
struct Phase {
  /// None of them writes what another reaches.
  std::vector<Strand> strands;
  /// Otherwise it is a single step that threads may share, and nothing waits in the caches for it.
  bool is_banded = false;
};

/// Phases that run each slab once. Two slabs that may share a byte, which one of them writes, keep
/// the order of their sweeps. All `threads` share `cache_bytes`.
std::vector<Phase> plan_bands(std::span<const Sweep> sweeps, std::int64_t cache_bytes, int threads);

}  // namespace ly::runtime
