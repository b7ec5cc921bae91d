#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "support/os/fork.h"

namespace ly {
namespace {

TEST(ForkDelay, AChildNeverSeesTheWorkHalfDone) {
  std::atomic<bool> busy = false;
  std::atomic<bool> started = false;
  std::thread worker([&] {
    const ForkDelay delay;
    busy = started = true;
    started.notify_one();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    busy = false;
  });
  started.wait(false);
  const pid_t child = fork();
  if (child == 0) {
    const ForkDelay usable;
    _exit(busy ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  worker.join();
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace ly
