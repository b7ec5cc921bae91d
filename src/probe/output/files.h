#pragma once

#include <string>

#include "probe/report.h"
#include "probe/settings.h"

namespace ly::probe {

/// Throws `Refusal` if `write_files` would, and changes nothing.
void check_files(const Settings& settings);
/// Appends to the CSV file and replaces the JSON file, where the settings name them. A file that
/// cannot be written keeps what it had, and does not keep the other from being written.
void write_files(const Settings& settings, const Report& report);

std::string to_json(const Report& report);

}  // namespace ly::probe
