#pragma once

#include <string>
#include <vector>

#include "probe/device/gpu.h"
#include "probe/findings.h"
#include "probe/measure.h"
#include "support/os/host.h"

namespace ly::probe {

/// The version of the JSON and CSV formats. It rises when an entry changes its meaning or goes.
constexpr int kFormatVersion = 1;

/// All that one run of the probe found.
struct Report {
  std::string time;  ///< In UTC, as ISO 8601.
  HostDescription host;
  std::string instructions;  ///< The vector instructions that the CPU's cases use.
  Load load;
  std::vector<DeviceInfo> devices;
  std::vector<std::string> device_problems;
  std::vector<Result> results;
  std::vector<MemoryLevel> levels;
  std::vector<Crossover> crossovers;
  bool is_complete = true;  ///< False when it was interrupted.
};

}  // namespace ly::probe
