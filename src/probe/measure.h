#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "probe/case.h"
#include "probe/settings.h"

namespace ly::probe {

struct Statistics {
  double median = 0;
  double mean = 0;
  double deviation = 0;  ///< The sample standard deviation; 0 for one sample.

  bool is_noisy() const { return deviation > 0.1 * mean; }
};

Statistics summarize(std::vector<double> samples);

enum class Status : std::uint8_t { ok, skipped, failed };
std::string_view name_of(Status status);

struct Result {
  Label label;
  Status status = Status::ok;
  std::string reason;           ///< Why it was skipped, or failed.
  std::vector<double> samples;  ///< In the label's unit and in order; empty unless ok.
  Statistics statistics;
  std::vector<std::pair<std::string, std::vector<double>>> phases;  ///< Samples of each.

  /// The highest rate or the shortest time.
  double best() const;
};

/// Sets a case up, warms it, samples it, checks what it computed and tears it down.
Result measure(const Case& subject, const Settings& settings);

}  // namespace ly::probe
