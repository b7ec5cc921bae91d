#pragma once

#include <chrono>

namespace ly {

/// The processor time that this thread has had, which a busy machine does not stretch.
std::chrono::nanoseconds time_of_this_thread();

}  // namespace ly
