#pragma once

#include <cstdint>

namespace ly::passes {

/// What the passes know of the machine, and of the variant that is wanted.
struct Target {
  int vector_bits = 256;
  bool has_fma = true;
  /// The size of the last caches, which a loop must outgrow to store past them; 0 if none should.
  std::int64_t cache_bytes = 0;

  /// Lanes for every loop that may have them (1, 2, 4, 8, 16, 32 or 64); 0 asks the cost model.
  int lanes = 0;
  /// No task will run on two threads, so no update needs an atomic or a private copy.
  bool one_thread = false;
  /// Scatter with atomics and not through private copies. Nothing else about the kernel changes,
  /// so a launch may take one task from this variant.
  bool atomic_scatter = false;
  /// Float reductions go through private copies too, and what else depends on timing gets a single
  /// thread. See `runtime::ExecutorOptions`.
  bool deterministic = false;
};

}  // namespace ly::passes
