#include "support/os/watching/watch.h"

#include <random>
#include <system_error>
#include <thread>

#include "support/os/futex.h"
#include "support/os/thread.h"

namespace ly {

using namespace std::chrono_literals;

void Watch::wake() {
  if (!has_started_) [[unlikely]] {
    has_started_ = true;  // Also if what follows fails, so that it is not tried at every launch.
    try {
      std::thread([this] {
        name_this_thread("liangyi watch");
        run();
        delete this;
      }).detach();
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): it goes unwatched.
    }
  }
  if (is_asleep_ != 0 && is_asleep_.exchange(0) != 0) futex_wake_all(is_asleep_);
}

void Watch::run() {
  std::minstd_rand random;  // An even beat could fall in step with the program's.
  std::chrono::microseconds idle{};
  while (!thread_.ends_within(period_ * (75 + random() % 51) / 100)) {
    idle = look(thread_) ? 0us : idle + period_;
    if (idle < 1s) continue;
    is_asleep_ = 1;
    if (!look(thread_)) futex_wait(is_asleep_, 1, 10s);  // The thread may end meanwhile.
    if (is_asleep_.exchange(0) == 0) idle = 0us;
  }
}

}  // namespace ly
