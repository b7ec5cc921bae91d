#pragma once

#include <string>

namespace ly::testing {

/// The full path of a file or folder that is given relative to tests/cpp.
std::string data_path(const std::string& relative);

}  // namespace ly::testing
