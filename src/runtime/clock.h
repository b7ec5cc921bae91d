#pragma once

#include <chrono>

namespace ly::runtime {

using Clock = std::chrono::steady_clock;

/// Estimates and measurements of work.
using Nanoseconds = std::chrono::duration<double, std::nano>;

}  // namespace ly::runtime
