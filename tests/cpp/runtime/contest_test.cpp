#include "runtime/contest.h"

#include <gtest/gtest.h>

namespace ly::runtime {
namespace {

using namespace std::chrono_literals;

/// Returns how many of the launches took the rival.
int launch(Contest& contest, int times, Nanoseconds own, Nanoseconds rival) {
  int rivals = 0;
  for (int k = 0; k < times; ++k) {
    const bool is_rival = contest.wants_rival();
    contest.record(is_rival, is_rival ? rival : own, 1000);
    rivals += is_rival ? 1 : 0;
  }
  return rivals;
}

TEST(Contest, AShortProgramNeverCompilesTheRival) {
  Contest contest;
  EXPECT_EQ(launch(contest, 200, 1ms, 1us), 0);
}

TEST(Contest, AFasterRivalTakesOverUntilTheDataChange) {
  Contest contest;
  EXPECT_GT(launch(contest, 1000, 10ms, 7ms), 950);
  EXPECT_TRUE(contest.wants_rival());
  launch(contest, 10000, 4ms, 7ms);
  EXPECT_FALSE(contest.wants_rival());
}

TEST(Contest, ASlowerRivalCostsLittle) {
  Contest hopeless;
  EXPECT_LE(launch(hopeless, 10000, 10ms, 100ms), 3);
  Contest close;
  EXPECT_LE(launch(close, 10000, 10ms, 9500us), 9);
}

}  // namespace
}  // namespace ly::runtime
