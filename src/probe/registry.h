#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "probe/case.h"
#include "probe/device/gpu.h"
#include "probe/settings.h"
#include "support/os/host.h"

namespace ly::probe {

/// What cases are made for. It outlives them.
struct Context {
  const Settings& settings;
  const HostDescription& host;
  const Devices& devices;

  /// Where all threads run: physical cores first.
  std::vector<int> cpus() const;
  /// One thread and all threads, unless they are the same.
  std::vector<int> one_and_all() const;
  /// The working sets of a sweep, in bytes and rising.
  std::vector<std::int64_t> sweep() const;
  /// Throws `Skipped` unless so many bytes can be spared.
  void require_memory(std::int64_t bytes) const;
};

/// Adds a family of cases to `cases`. It allocates and measures nothing.
using Suite = void (*)(const Context& context, std::vector<Case>& cases);

/// A constant of this type, in any file of the probe, is all that a new suite needs.
class Registration {
 public:
  Registration(Kind kind, std::string group, Suite suite);
};

/// The registered cases and then `extra`, less those that the settings leave out.
std::vector<Case> select_cases(const Context& context, const std::vector<Case>& extra);

}  // namespace ly::probe
