#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <map>
#include <mutex>
#include <thread>

#include "fake_kernel.h"
#include "runtime/merge.h"
#include "runtime/sharing.h"

namespace ly::runtime {
namespace {

using namespace std::chrono_literals;

constexpr int kShared = FakeKernel::kFreeSlot;
constexpr int kPrivate = kShared + 1;

/// Unit `i` applies `update` to element `first + i % count` of `origin`, on `threads` threads.
template <class T, class Update>
void scatter(Executor& executor, T* origin, std::int64_t first, std::int64_t count, Scalar element,
             Combine combine, const Update& update) {
  Rendezvous meeting(executor.threads());
  const auto body = [&](const std::uint64_t* slots, auto, auto begin, auto end) {
    meeting.arrive();
    for (auto i = begin; i < end; ++i)
      update(pointer_in<T>(slots, kPrivate) + first + i % count, i);
  };
  constexpr std::int64_t kSize = sizeof(T);
  FakeKernel kernel({{.info = {.policy = ThreadPolicy::balanced,
                               .scatters = {{kShared, kPrivate, element, combine}}},
                      .units = 6 * count,
                      .scatter_ranges = {first * kSize, (first + count) * kSize},
                      .body = body}});
  kernel.slots[kShared] = reinterpret_cast<std::uint64_t>(origin);
  kernel.launch(executor);
}

TEST(Scatter, CopiesAreMergedAndCleanForTheNextTask) {
  Executor executor({.max_threads = 3, .always_share = true});
  for (const std::int64_t count : {5, 100003, 1000, 17, 200001}) {
    std::vector<float> sums(count + 1, 1);
    scatter(executor, sums.data(), 1, count, Scalar::f32, Combine::add,
            [](float* sum, auto) { *sum += 2; });
    std::vector<float> expected(count + 1, 13);
    expected[0] = 1;
    EXPECT_EQ(sums, expected);

    std::vector<std::int16_t> least(count, 3);
    scatter(executor, least.data() + count, -count, count, Scalar::i16, Combine::min,
            [&](std::int16_t* low, auto i) { *low = std::min<std::int16_t>(*low, -(i / count)); });
    EXPECT_EQ(least, std::vector<std::int16_t>(count, -5));
  }
}

TEST(Scatter, AnUpdateJustOutOfBoundsDoesNotReachALaterTask) {
  Executor executor({.max_threads = 2, .always_share = true});
  const auto count_into = [&](std::int64_t count, int stray) {
    std::vector<int> counts(count + 100);
    scatter(executor, counts.data(), 0, count, Scalar::i32, Combine::add,
            [&](int* each, auto) { ++each[stray]; });
    counts.resize(count);
    return counts;
  };
  count_into(1000, 0);
  count_into(500, 90);
  EXPECT_EQ(count_into(1000, 0), std::vector<int>(1000, 6));
}

TEST(Scatter, UnitsWithinReachOfEachOtherNeverRunAtOnce) {
  constexpr std::int64_t kUnits = 4000;
  constexpr std::int64_t kReach = 130;
  Executor executor({.max_threads = 4, .always_share = true, .copy_budget = 0});
  std::vector<int> counts(kUnits + kReach);
  std::mutex mutex;
  std::map<std::int64_t, std::int64_t> running;
  const auto body = [&](const std::uint64_t* slots, auto, std::int64_t begin, std::int64_t end) {
    std::unique_lock lock(mutex);
    for (const auto& [first, stop] : running) {
      EXPECT_GE(std::max(begin - (stop - 1), first - (end - 1)), kReach);
    }
    running[begin] = end;
    lock.unlock();
    std::this_thread::sleep_for(200us);
    for (auto i = begin; i < end; ++i) ++pointer_in<int>(slots, kPrivate)[i + kReach - 1];
    lock.lock();
    running.erase(begin);
  };
  FakeKernel kernel({{.info = {.policy = ThreadPolicy::balanced,
                               .scatters = {{kShared, kPrivate, Scalar::i32, Combine::add}}},
                      .units = kUnits,
                      .scatter_ranges = {0, 4 * std::ssize(counts)},
                      .reach = kReach,
                      .body = body}});
  kernel.slots[kShared] = reinterpret_cast<std::uint64_t>(counts.data());
  kernel.launch(executor);
  EXPECT_EQ(std::ranges::count(counts, 1), kUnits);
  EXPECT_EQ(kernel.variant_requests, 0);
}

TEST(Scatter, CopiesStayWithinTheBudgetAt64Threads) {
  constexpr std::int64_t kBudget = std::int64_t{1} << 28;
  int with_copies = 0;
  for (std::int64_t bytes = 1024; bytes < 16 * kBudget; bytes = bytes * 3 / 2) {
    for (const Nanoseconds time : {Nanoseconds(100us), Nanoseconds(10ms), Nanoseconds(10s)}) {
      const Workload work{.units = 1 << 20,
                          .time = time,
                          .max_threads = 64,
                          .scatter_bytes = bytes,
                          .scatter_updates = time / 1ns};
      const Sharing sharing = choose_sharing(work, {.copy_budget = kBudget});
      if (sharing.atomic) continue;
      EXPECT_LE((sharing.threads - 1) * bytes, kBudget);
      with_copies += sharing.threads == 64 ? 1 : 0;
    }
  }
  EXPECT_GT(with_copies, 0);
}

TEST(Scatter, UsesTheAtomicVariantWhenCopiesAreOverBudget) {
  Executor executor({.max_threads = 2, .always_share = true, .copy_budget = 1000});
  FakeKernel kernel({{.info = {.policy = ThreadPolicy::balanced,
                               .scatters = {{kShared, kPrivate, Scalar::i32, Combine::add}}},
                      .units = 100,
                      .scatter_ranges = {0, 4000},
                      .body = [](auto...) { ADD_FAILURE() << "the plain task ran"; }}});
  std::atomic<std::int64_t> ran = 0;
  kernel.atomic_task = {.units = 200, .body = [&](auto, auto, auto a, auto b) { ran += b - a; }};
  kernel.launch(executor);
  EXPECT_EQ(kernel.variant_requests, 1);
  EXPECT_EQ(ran, 200);
}

TEST(Scatter, BlocksThatAPoolGainsDuringTheTaskAreMerged) {
  constexpr std::int64_t kGrown = 50000;
  Executor executor({.max_threads = 3, .always_share = true});
  std::vector<float> pool(kGrown, 1);
  Rendezvous meeting(3);
  FakeKernel kernel(
      {{.info = {.policy = ThreadPolicy::balanced,
                 .scatters = {{kShared, kPrivate, Scalar::f32, Combine::add, 1, 1 << 30}}},
        .units = 4 * kGrown,
        .scatter_ranges = {0, 64}}});
  kernel.tasks[0].body = [&](const std::uint64_t* slots, auto, auto begin, auto end) {
    meeting.arrive();
    if (begin == 0) kernel.tasks[0].scatter_ranges[1] = kGrown * std::int64_t{sizeof(float)};
    for (auto i = begin; i < end; ++i) pointer_in<float>(slots, kPrivate)[i % kGrown] += 2;
  };
  kernel.slots[kShared] = reinterpret_cast<std::uint64_t>(pool.data());
  kernel.launch(executor);
  EXPECT_EQ(pool, std::vector<float>(kGrown, 9));
}

TEST(Scatter, ADeterministicSumIsTheSameOnAnyNumberOfThreads) {
  const auto sum_on = [](int threads) {
    Executor executor({.max_threads = threads, .deterministic = true});
    float sum = 0;
    const auto body = [](const std::uint64_t* slots, auto, auto begin, auto end) {
      for (auto i = begin; i < end; ++i) *pointer_in<float>(slots, kPrivate) += 1.0F / float(i + 1);
    };
    FakeKernel kernel({{.info = {.policy = ThreadPolicy::balanced,
                                 .cost_per_unit = 100,
                                 .scatters = {{kShared, kPrivate, Scalar::f32, Combine::add}}},
                        .units = 100000,
                        .scatter_ranges = {0, 4},
                        .body = body}});
    kernel.slots[kShared] = reinterpret_cast<std::uint64_t>(&sum);
    kernel.launch(executor);
    return sum;
  };
  EXPECT_NEAR(sum_on(1), 12.0901, 1e-3);
  for (const int threads : {2, 5, 40}) EXPECT_EQ(sum_on(threads), sum_on(1));
}

TEST(Merge, LeavesOtherFieldsBitForBit) {
  constexpr std::uint32_t kSignallingNan = 0x7F800001;
  const Bits identity = identity_of(Combine::add, Scalar::f32);
  std::vector<std::uint32_t> shared(40, kSignallingNan);
  std::vector<std::uint32_t> copy(40, identity);
  shared[3] = copy[3] = bits_of_real(Scalar::f32, 1.5);
  merge_function(Combine::add, Scalar::f32)(reinterpret_cast<std::byte*>(shared.data()),
                                            reinterpret_cast<std::byte*>(copy.data()), 40,
                                            identity);

  std::vector<std::uint32_t> expected(40, kSignallingNan);
  expected[3] = bits_of_real(Scalar::f32, 3);
  EXPECT_EQ(shared, expected);
  EXPECT_EQ(copy, std::vector<std::uint32_t>(40, identity));
}

Bits merged(Combine combine, Scalar type, Bits shared, Bits copy) {
  merge_function(combine, type)(reinterpret_cast<std::byte*>(&shared),
                                reinterpret_cast<std::byte*>(&copy), 1, identity_of(combine, type));
  return shared;
}

TEST(Merge, CombinesEveryType) {
  for (int code = static_cast<int>(Scalar::i8); code <= static_cast<int>(Scalar::f64); ++code) {
    const auto type = static_cast<Scalar>(code);
    const auto check = [&](Combine combine, int a, int b, int expected) {
      EXPECT_EQ(merged(combine, type, bits_of_integer(type, a), bits_of_integer(type, b)),
                bits_of_integer(type, expected))
          << name_of(combine) << " of " << name_of(type);
    };
    const bool has_sign = is_float(type) || is_signed_integer(type);
    check(Combine::add, 6, -3, 3);
    check(Combine::mul, -6, -3, 18);
    check(Combine::min, 6, -3, has_sign ? -3 : 6);
    check(Combine::max, 6, -3, has_sign ? 6 : -3);
    if (is_float(type)) {
      const Bits nan = bits_of_real(type, std::numeric_limits<double>::quiet_NaN());
      EXPECT_EQ(merged(Combine::max, type, nan, bits_of_real(type, 2)), bits_of_real(type, 2));
    } else {
      check(Combine::bit_and, 6, 3, 2);
      check(Combine::bit_or, 6, 3, 7);
      check(Combine::bit_xor, 6, 3, 5);
    }
  }
  EXPECT_EQ(merged(Combine::add, Scalar::u1, 1, 1), 0U);
}

TEST(Sharing, WeighsUpdatesAgainstFootprint) {
  const auto choose = [](Nanoseconds time, double updates, std::int64_t bytes, int threads) {
    return choose_sharing({.units = 100000,
                           .time = time,
                           .max_threads = threads,
                           .scatter_bytes = bytes,
                           .scatter_updates = updates},
                          {.copy_budget = 512 << 20});
  };
  // Many updates to a small grid; a few to a large one; rare ones amid much arithmetic.
  EXPECT_EQ(choose(1ms, 1e6, 200 << 10, 2), (Sharing{.threads = 2}));
  EXPECT_EQ(choose(1ms, 1e6, 100 << 20, 2), (Sharing{.threads = 1}));
  EXPECT_EQ(choose(10ms, 1e4, 1 << 30, 8), (Sharing{.threads = 8, .atomic = true}));
  // The budget allows two copies.
  EXPECT_EQ(choose(10s, 1e10, 200 << 20, 8), (Sharing{.threads = 3}));
}

}  // namespace
}  // namespace ly::runtime
