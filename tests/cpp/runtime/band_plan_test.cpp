#include "runtime/band_plan.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

namespace ly::runtime {
namespace {

constexpr std::int64_t kRows = 1000;
constexpr std::int64_t kRow = 1024;
constexpr std::int64_t kArray = 2 * kRows * kRow;
constexpr std::int64_t kCache = 512 * kRow;

TouchRecord rows_of(std::int64_t array, bool writes, std::int64_t shift, Span rows = {0, kRows}) {
  const std::int64_t low = (array + 1) * kArray + shift * kRow;
  return {writes ? 1 : 0, rows.begin, rows.end, kRow, low, low + kRow};
}

Sweep sweep_of(const std::vector<TouchRecord>& touches) {
  return {{.is_unsafe = 0, .first = 0, .end = kRows, .indices_per_slab = 1, .touches = 0}, touches};
}

std::vector<Sweep> jacobi(int count, bool wraps) {
  std::vector<Sweep> sweeps;
  for (int k = 0; k < count; ++k) {
    std::vector touches = {rows_of(k % 2, true, 0), rows_of(1 - k % 2, false, -1, {1, kRows}),
                           rows_of(1 - k % 2, false, 1, {0, kRows - 1})};
    if (wraps) {
      touches.push_back(rows_of(1 - k % 2, false, kRows - 1, {0, 1}));
      touches.push_back(rows_of(1 - k % 2, false, 1 - kRows, {kRows - 1, kRows}));
    }
    sweeps.push_back(sweep_of(touches));
  }
  return sweeps;
}

/// In one of the orders that threads may take them.
std::vector<Step> steps_of(std::vector<Phase> phases, bool is_reversed = false) {
  std::vector<Step> steps;
  for (Phase& phase : phases) {
    if (is_reversed) std::ranges::reverse(phase.strands);
    for (const Strand& strand : phase.strands)
      steps.insert(steps.end(), strand.begin(), strand.end());
  }
  return steps;
}

/// The rows that come from memory, when the cache keeps those that were used last.
std::int64_t misses(const std::vector<Sweep>& sweeps, const std::vector<Step>& steps) {
  std::vector<std::int64_t> cached;
  std::int64_t count = 0;
  for (const Step& step : steps) {
    for (std::int64_t slab = step.slabs.begin; slab < step.slabs.end; ++slab) {
      for (const Sweep::Touch& touch : sweeps[step.sweep].touches) {
        const Span bytes = touch.bytes_of({slab, slab + 1});
        for (std::int64_t row = bytes.begin; row < bytes.end; row += kRow) {
          count += std::erase(cached, row) == 0 ? 1 : 0;
          cached.push_back(row);
          if (std::ssize(cached) * kRow > kCache / 2) cached.erase(cached.begin());
        }
      }
    }
  }
  return count;
}

TEST(BandPlan, ManySweepsFetchEachRowAboutOnce) {
  for (const bool wraps : {false, true}) {
    const std::vector<Sweep> sweeps = jacobi(8, wraps);
    const std::vector<Phase> phases = plan_bands(sweeps, kCache, 2);
    EXPECT_LT(misses(sweeps, steps_of(phases)), 2 * kRows * 11 / 10);
    ASSERT_EQ(phases.size(), 2);
    EXPECT_EQ(phases[0].strands.size(), 2);
  }
}

TEST(BandPlan, DataThatFitTheCacheAreSweptWhole) {
  const std::vector<Phase> phases = plan_bands(jacobi(8, false), 4 * kArray, 2);
  EXPECT_EQ(phases.size(), 8);
  EXPECT_TRUE(std::ranges::none_of(phases, &Phase::is_banded));
}

TEST(BandPlan, ASweepThatReadsEverywhereStartsANewChain) {
  std::vector<Sweep> sweeps = jacobi(8, false);
  sweeps[4].touches.push_back(
      {.slabs = {0, kRows}, .bytes = {2 * kArray, 2 * kArray + kRows * kRow}});
  const std::vector<Step> steps = steps_of(plan_bands(sweeps, kCache, 2));
  EXPECT_TRUE(std::ranges::is_partitioned(steps, [](const Step& step) { return step.sweep < 4; }));
}

TEST(BandPlan, RandomSweepsKeepEveryDependence) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c, cert-msc51-cpp): the cases must be repeatable.
  const auto below = [&](std::int64_t end) { return static_cast<std::int64_t>(random() % end); };
  constexpr std::int64_t kSlabs = 40;
  int banded = 0;
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<Sweep> sweeps(4);
    for (Sweep& sweep : sweeps) {
      sweep.slabs = kSlabs;
      for (int k = 0; k < 2; ++k) {
        const std::int64_t low = 1000 * below(2) + below(30);
        const std::int64_t first = below(3) == 0 ? below(kSlabs) : 0;
        sweep.touches.push_back(
            {k == 0, {first, kSlabs}, below(8) == 0 ? below(12) : 10, {low, low + 1 + below(20)}});
      }
    }
    const std::vector<Phase> phases = plan_bands(sweeps, 400, 1 + trial % 3);
    banded += std::ranges::any_of(phases, &Phase::is_banded) ? 1 : 0;
    std::vector<std::vector<int>> when(sweeps.size(), std::vector<int>(kSlabs));
    for (int time = 0; const Step& step : steps_of(phases, trial % 2 == 0)) {
      ++time;
      for (std::int64_t slab = step.slabs.begin; slab < step.slabs.end; ++slab) {
        ASSERT_EQ(std::exchange(when[step.sweep][slab], time), 0);
      }
    }
    const auto meet = [&](std::size_t a, std::int64_t x, std::size_t b, std::int64_t y) {
      return std::ranges::any_of(sweeps[a].touches, [&](const Sweep::Touch& p) {
        return std::ranges::any_of(sweeps[b].touches, [&](const Sweep::Touch& q) {
          return (p.writes || q.writes) &&
                 !p.bytes_of({x, x + 1}).within(q.bytes_of({y, y + 1})).is_empty();
        });
      });
    };
    for (std::size_t b = 0; b < sweeps.size(); ++b) {
      ASSERT_EQ(std::ranges::count(when[b], 0), 0);
      for (std::size_t a = 0; a < b; ++a) {
        for (std::int64_t pair = 0; pair < kSlabs * kSlabs; ++pair) {
          const std::int64_t x = pair / kSlabs;
          const std::int64_t y = pair % kSlabs;
          ASSERT_TRUE(when[a][x] < when[b][y] || !meet(a, x, b, y));
        }
      }
    }
  }
  EXPECT_GT(banded, 20);
}

}  // namespace
}  // namespace ly::runtime
