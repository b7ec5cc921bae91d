#include "runtime/panels.h"

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

#include "support/os/futex.h"

namespace ly::runtime {
namespace {

/// After so many turns, the thread ahead has probably lost its core.
constexpr int kPatience = 256;

struct alignas(128) Progress {
  std::atomic<std::int64_t> strips{0};
};

}  // namespace

// Panels are taken from the left, so a thread waits only for one that is at work.
void run_in_panels(ThreadPool& pool, Launch& launch, std::int64_t strips, int panels,
                   FunctionRef<void(std::int64_t)> run_tile) {
  std::vector<Progress> done(static_cast<std::size_t>(panels));
  std::atomic<int> next{0};
  const auto poll = [&] { launch.poll(Clock::now()); };
  const auto may_start = [&](int thread, int panel, std::int64_t strip) {
    for (int turns = 0;; turns = std::min(turns + 1, kPatience)) {
      const bool is_ready =
          panel == 0 || done[panel - 1].strips.load(std::memory_order_acquire) > strip;
      if (thread == 0) poll();
      if (launch.must_stop()) return false;
      if (is_ready) return true;
      turns < kPatience ? spin_pause() : std::this_thread::yield();
    }
  };
  const auto job = [&](int thread) {
    launch.float_mode().apply();
    for (int panel = next++; panel < panels; panel = next++) {
      for (std::int64_t strip = 0; strip < strips; ++strip) {
        if (!may_start(thread, panel, strip)) return;
        run_tile(strip * panels + panel);
        done[panel].strips.store(strip + 1, std::memory_order_release);
      }
    }
  };
  pool.run(panels, job, poll);
}

}  // namespace ly::runtime
