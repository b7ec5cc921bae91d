#include "runtime/contest.h"

#include <algorithm>
#include <cmath>

namespace ly::runtime {
namespace {

constexpr int kTurns = 6;
constexpr double kGrowthOfPause = 8;
// The challenger's time over the leader's.
constexpr double kWinning = 0.9;
constexpr double kHopeless = 2;

}  // namespace

bool Contest::wants_rival() const { return rival_leads_ != (turn_ % 2 == 1); }

void Contest::record(bool was_rival, Nanoseconds time, std::int64_t iterations) {
  const double each = time.count() / static_cast<double>(iterations);
  const double seconds = seconds_.load() + std::chrono::duration<double>(time).count();
  seconds_.store(seconds, std::memory_order_relaxed);
  if (turn_ == 0) {
    if (seconds < next_trial_) return;
    leader_best_ = each;
    challenger_best_ = HUGE_VAL;
    turn_ = 1;
    return;
  }
  std::atomic<double>& best = was_rival == rival_leads_ ? leader_best_ : challenger_best_;
  best = std::min(best.load(), each);
  const double ratio = challenger_best_ / leader_best_;
  if (ratio > kHopeless || ++turn_ > kTurns) end_trial(ratio < kWinning);
}

void Contest::end_trial(bool challenger_wins) {
  rival_leads_ = rival_leads_ != challenger_wins;
  next_trial_ = seconds_ * kGrowthOfPause;
  turn_ = 0;
}

}  // namespace ly::runtime
