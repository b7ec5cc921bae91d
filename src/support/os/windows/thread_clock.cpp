#include "support/os/thread_clock.h"

#include "support/os/windows/system.h"

namespace ly {

// It moves in steps of the scheduler's tick, some 16 ms.
std::chrono::nanoseconds time_of_this_thread() {
  FILETIME unused{};
  FILETIME kernel{};
  FILETIME user{};
  GetThreadTimes(GetCurrentThread(), &unused, &unused, &kernel, &user);
  return duration_of(kernel) + duration_of(user);
}

}  // namespace ly
