#include "bindings/element_watch.h"

#include <algorithm>

#include "driver/recorder.h"

namespace ly::bindings {
namespace {

/// One in so many gets its line. A prime does not fall in step with a loop.
constexpr std::int64_t kAccessesPerSample = 251;
/// Longer than this from one access to the next, and the program was doing something else.
constexpr std::chrono::microseconds kLongestStep{20};

}  // namespace

void ElementWatch::add(bool writes) {
  const std::int64_t round = recorder->launches;
  const std::size_t kind = writes ? 1 : 0;
  if (std::exchange(last_round[kind], round) != round) {
    ++rounds[kind];
    if (std::cmp_less(round, driver::Recorder::kMostEvents)) observed.push_back(round);
  }
  if (++accesses % kAccessesPerSample != 0) return;

  const SourceLocation where = recorder->find_call();
  Line& line = lines[{where.file, where.line}];
  line.accesses += kAccessesPerSample;
  const runtime::Clock::time_point now = runtime::Clock::now();
  const runtime::Nanoseconds since = now - std::exchange(sampled, now);
  if (std::exchange(round_of_sample, round) == round) {
    line.time += std::min<runtime::Nanoseconds>(since, kAccessesPerSample * kLongestStep);
  }
}

}  // namespace ly::bindings
