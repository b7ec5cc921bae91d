#pragma once

// Windows puts CPUs in groups. We number them on from one group to the next.

#include <cstdint>
#include <vector>

#include "support/os/windows/system.h"

namespace ly {

constexpr int kCpusInGroup = 64;

std::vector<int> cpus_in(const GROUP_AFFINITY& set);

/// A core, a package or a data cache.
struct ProcessorPart {
  std::vector<int> cpus;
  int efficiency_class = 0;  ///< Of a core: higher for a faster one.
  int level = 0;             ///< Of a cache.
  std::int64_t bytes = 0;
};

std::vector<ProcessorPart> processor_parts(LOGICAL_PROCESSOR_RELATIONSHIP kind);

}  // namespace ly
