#pragma once

// What the results mean together.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "probe/measure.h"

namespace ly::probe {

/// A plateau of the curves of one thread's reads.
struct MemoryLevel {
  std::string name;                ///< "L1", "L2" and so on, "memory", or "level" when unsure.
  std::int64_t largest_bytes = 0;  ///< The largest working set of the sweep that it serves.
  double gb_per_s = 0;
  std::optional<double> latency_ns;
};

/// Infers the levels from the warm read bandwidth of one thread, helped by the latency where that
/// was measured. `last_cache_bytes`, or 0, only decides whether the last level is called memory.
std::vector<MemoryLevel> infer_levels(const std::vector<Result>& results,
                                      std::int64_t last_cache_bytes);

/// Where a device starts to multiply matrices sooner than the CPU, copies included.
struct Crossover {
  std::string device;
  std::optional<int> order;  ///< From this order on it wins at each that was measured.
  int largest_order = 0;
};

std::vector<Crossover> find_crossovers(const std::vector<Result>& results);

/// The working set of a product of f32 matrices.
constexpr std::int64_t matmul_bytes(std::int64_t order) { return 3 * order * order * 4; }

}  // namespace ly::probe
