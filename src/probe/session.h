#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "probe/registry.h"
#include "probe/report.h"

namespace ly::probe {

/// One run of the probe. Making it starts the devices and selects the cases.
class Session {
 public:
  /// Throws `Refusal` if the settings do not suit this machine, or select nothing.
  Session(Settings settings, const std::vector<Case>& extra);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  const std::vector<Case>& cases() const { return cases_; }
  const Report& report() const { return report_; }

  /// Checks that the files can be written, and fills in the conditions of the report.
  void begin();
  /// Measures each case that `proceed`, given its position, agrees to; the first refusal ends it.
  void run(const std::function<bool(std::size_t position)>& proceed);
  /// Writes the files that the settings name.
  void save() const;

 private:
  Settings settings_;
  Report report_;
  Devices devices_;
  Context context_;
  std::vector<Case> cases_;
};

/// What `liangyi-probe` does: prints to standard output, shows progress on standard error and
/// returns the exit status. It ends early, keeping what it has, once `is_interrupted` says so.
int run_command(const std::vector<std::string>& arguments, const std::vector<Case>& extra,
                const std::function<bool()>& is_interrupted);

}  // namespace ly::probe
