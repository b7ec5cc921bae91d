// The case `latency`: each load gives the address of the next, in an order that cannot be guessed.

#include <algorithm>
#include <functional>
#include <numeric>
#include <random>

#include "probe/cpu/team.h"
#include "probe/registry.h"

namespace ly::probe {
namespace {

struct alignas(64) Line {
  const Line* next;
};

class Latency : public Workload {
 public:
  Latency(const Context& context, std::int64_t bytes)
      : cpus_{context.cpus().front()},
        pages_((context.require_memory(bytes), bytes)),
        lines_(pages_.as<Line>()),
        order_(lines_.size()) {
    std::iota(order_.begin(), order_.end(), 0U);
    std::shuffle(order_.begin(), order_.end(), std::mt19937(1));
    // Linking in the order of the walk leaves the caches as a whole lap would.
    run_pinned(cpus_, [&](std::size_t) {
      for (std::size_t step = 0; step < order_.size(); ++step)
        line_at(step).next = &line_at(step + 1);
    });
    position_ = &line_at(0);
  }

  Sample run(std::int64_t repeats) override {
    const std::int64_t steps = repeats * kStepsInRepeat;
    const double seconds = run_pinned(cpus_, [&](std::size_t) {
      const Line* line = position_;
      for (std::int64_t step = 0; step < steps; ++step) line = line->next;
      position_ = line;
    });
    steps_ += static_cast<std::size_t>(steps);
    return {seconds, double(steps)};
  }

  bool is_correct() override { return position_ == &line_at(steps_); }

 private:
  static constexpr std::int64_t kStepsInRepeat = 1021;  // A prime, so no repeat is a whole lap.

  Line& line_at(std::size_t step) { return lines_[order_[step % order_.size()]]; }

  std::vector<int> cpus_;
  Pages pages_;
  std::span<Line> lines_;
  std::vector<std::uint32_t> order_;
  const Line* position_ = nullptr;
  std::size_t steps_ = 0;
};

void add_latency(const Context& context, std::vector<Case>& cases) {
  for (const std::int64_t bytes : context.sweep()) {
    cases.push_back(case_of<Latency>({Kind::cpu, "latency", "", Unit::nanoseconds, bytes, 1},
                                     std::cref(context), bytes));
  }
}

const Registration kLatency(Kind::cpu, "latency", add_latency);

}  // namespace
}  // namespace ly::probe
