#pragma once

// Finds out where a thread spends its time, by interrupting it about a thousand times a second.

#include <cstdint>
#include <span>

namespace ly {

struct Samples {
  std::span<const std::uintptr_t> addresses;  ///< Of the instructions that were to run next.
  std::int64_t weight = 1;  ///< How many samples each stands for, since a long stretch is thinned.
};

/// Begins a stretch on the calling thread. It gives no samples if the system refuses, or if the
/// program has a profiler of its own that needs the same signal.
void start_sampling();
/// Ends it. The samples last until the thread's next stretch.
Samples stop_sampling();

}  // namespace ly
