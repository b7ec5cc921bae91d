#pragma once

// The names under which an object file holds the functions of each task.

#include <string>

#include "support/format.h"

namespace ly::codegen {

inline std::string run_symbol(std::size_t task) { return strf("run{}", task); }
inline std::string measure_symbol(std::size_t task) { return strf("measure{}", task); }

}  // namespace ly::codegen
