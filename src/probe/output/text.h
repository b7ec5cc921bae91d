#pragma once

#include <string>
#include <string_view>

#include "probe/report.h"

namespace ly::probe {

/// With control characters replaced, so that a name cannot steer the terminal.
std::string printable(std::string_view text);

/// The machine, and what may disturb a measurement.
std::string describe_conditions(const Report& report);
/// The table of all cases, and what follows from them.
std::string describe_results(const Report& report);

}  // namespace ly::probe
