#pragma once

#include <string>

namespace ly {

/// The linker's digest of the module that holds this code, or empty if it has none.
std::string build_id();

}  // namespace ly
