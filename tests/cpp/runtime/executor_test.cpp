#include "runtime/executor.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <map>
#include <mutex>
#include <numeric>
#include <set>
#include <thread>

#include "fake_kernel.h"
#include "runtime/profiler.h"
#include "runtime/task_history.h"
#include "support/float_mode.h"

#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

namespace ly::runtime {
namespace {

using namespace std::chrono_literals;

/// Notes which thread ran each unit.
struct Visits {
  FakeTask task(TaskInfo info, std::int64_t units) {
    return {.info = std::move(info), .units = units, .body = [this](auto, auto, auto a, auto b) {
              const std::lock_guard lock(mutex);
              for (; a < b; ++a) by_thread[std::this_thread::get_id()].push_back(a);
            }};
  }

  void expect_each_once(std::int64_t units) {
    std::vector<std::int64_t> all;
    for (const auto& [thread, own] : by_thread) all.insert(all.end(), own.begin(), own.end());
    std::ranges::sort(all);
    std::vector<std::int64_t> expected(units);
    std::iota(expected.begin(), expected.end(), 0);
    EXPECT_EQ(all, expected);
  }

  void expect_in_order_here() {
    ASSERT_EQ(by_thread.size(), 1U);
    EXPECT_TRUE(std::ranges::is_sorted(by_thread.at(std::this_thread::get_id())));
  }

  std::mutex mutex;
  std::map<std::thread::id, std::vector<std::int64_t>> by_thread;
};

/// Makes the task's first chunks wait until `meeting` is complete.
FakeTask meeting_at(Rendezvous& meeting, FakeTask task) {
  task.body = [&meeting, body = task.body](auto... arguments) {
    meeting.arrive();
    if (body) body(arguments...);
  };
  return task;
}

TEST(Executor, RunsEveryUnitOnce) {
  for (const int threads : {1, 2, 5}) {
    for (const bool always_share : {false, true}) {
      Executor executor({.max_threads = threads, .always_share = always_share});
      for (const auto policy :
           {ThreadPolicy::balanced, ThreadPolicy::ordered_when_short, ThreadPolicy::blocks}) {
        for (const std::int64_t units : {0, 1, 2, 7, 512, 513, 4099}) {
          for (const bool guess : {false, true}) {
            Visits visits;
            FakeKernel kernel({visits.task({.policy = policy, .cost_is_guess = guess}, units)});
            for (int launch = 0; launch < 3; ++launch) {
              kernel.launch(executor);
              visits.expect_each_once(units);
              visits.by_thread.clear();
            }
          }
        }
      }
    }
  }
}

TEST(Executor, CountsUnitsPastTwoToTheThirtyTwo) {
  Executor executor({.max_threads = 3});
  constexpr std::int64_t kUnits = (std::int64_t{1} << 34) + 5;
  std::atomic<std::int64_t> total = 0;
  FakeKernel kernel(
      {{.units = kUnits, .body = [&](auto, auto, auto a, auto b) { total += b - a; }}});
  kernel.launch(executor);
  EXPECT_EQ(total, kUnits);
}

TEST(Executor, ShortWorkStaysOnTheCallerAndKeepsItsLock) {
  Executor executor({.max_threads = 4});
  Visits visits;
  FakeKernel kernel({visits.task({.policy = ThreadPolicy::balanced}, 16)});
  kernel.launch(executor);
  visits.expect_in_order_here();
  EXPECT_EQ(kernel.unlocks, 0);
}

TEST(Executor, LongWorkUsesEveryThreadAndUnlocks) {
  Executor executor({.max_threads = 4});
  Rendezvous meeting(4);
  Visits visits;
  const TaskInfo costly{.policy = ThreadPolicy::balanced, .cost_per_unit = 100000};
  FakeKernel kernel({meeting_at(meeting, visits.task(costly, 1000))});
  kernel.launch(executor);
  EXPECT_EQ(visits.by_thread.size(), 4U);
  EXPECT_GE(kernel.unlocks, 1);
}

TEST(Executor, LearnsThatATaskIsLongerThanTheCompilerThought) {
  Executor executor({.max_threads = 2});
  const auto sleep = [](auto...) { std::this_thread::sleep_for(1ms); };
  FakeKernel kernel({{.units = 8, .body = sleep}});
  kernel.launch(executor);

  Rendezvous meeting(2);
  Visits visits;
  kernel.tasks[0] = meeting_at(meeting, visits.task({}, 8));
  kernel.launch(executor);
  EXPECT_EQ(visits.by_thread.size(), 2U);
}

TEST(Executor, SharesTheRestWhenAGuessProvesLongInMidLaunch) {
  Executor executor({.max_threads = 2});
  FakeKernel kernel({{.info = {.policy = ThreadPolicy::balanced, .cost_is_guess = true},
                      .units = 90,
                      .body = [](auto...) {}}});
  for (int launch = 0; launch < 10; ++launch) kernel.launch(executor);

  Rendezvous meeting(2);
  std::atomic<std::int64_t> total = 0;
  kernel.tasks[0].body = [&](auto, auto, auto begin, auto end) {
    const bool is_trial = begin == 0 && end == 10;
    is_trial ? std::this_thread::sleep_for(2ms) : meeting.arrive();
    total += end - begin;
  };
  kernel.launch(executor);
  EXPECT_EQ(total, 90);
}

TEST(TaskHistory, IsMisledNeitherByATinyLaunchNorByOnePreemption) {
  TaskHistory history;
  history.start_from({});
  history.record(48ns, 16);
  EXPECT_EQ(history.per_unit().count(), 1.5);
  history.record(4ms, 16);
  EXPECT_EQ(history.per_unit().count(), 6);
}

TEST(Executor, KeepsOrderWhereTheTaskAsksForIt) {
  Executor executor({.max_threads = 4, .always_share = true});
  const auto check = [&](const TaskInfo& info, std::int64_t units, bool one_thread) {
    Visits visits;
    FakeKernel kernel({visits.task(info, units)});
    kernel.tasks[0].one_thread = one_thread;
    kernel.tasks[0].body = [body = kernel.tasks[0].body](auto... arguments) {
      std::this_thread::sleep_for(1ms);  // Time for a worker to come, were it asked.
      body(arguments...);
    };
    kernel.launch(executor);
    visits.expect_in_order_here();
  };
  check({.policy = ThreadPolicy::ordered_when_short}, 512, false);
  check({.policy = ThreadPolicy::blocks}, 512, false);
  check({.policy = ThreadPolicy::balanced}, 5000, true);
  check({.policy = ThreadPolicy::balanced, .max_threads = 1}, 5000, false);
}

TEST(Executor, GivesEachThreadOneBlockInOrder) {
  Executor executor({.max_threads = 3, .always_share = true});
  Rendezvous meeting(3);
  Visits visits;
  FakeKernel kernel({meeting_at(meeting, visits.task({.policy = ThreadPolicy::blocks}, 1200))});
  kernel.launch(executor);

  std::set<std::pair<std::int64_t, std::size_t>> blocks;
  for (const auto& [thread, own] : visits.by_thread) {
    EXPECT_TRUE(std::ranges::is_sorted(own));
    blocks.emplace(own.front(), own.size());
  }
  EXPECT_EQ(blocks, (decltype(blocks){{0, 512}, {512, 512}, {1024, 176}}));
}

TEST(Executor, AllThreadsTreatDenormalsAlikeAndTheCallerKeepsItsMode) {
  Executor executor({.max_threads = 3, .always_share = true});
  for (const bool caller_flushes : {false, true}) {
    for (const bool flush : {true, false}) {
      const FloatModeScope scope(FloatMode::standard(caller_flushes));
      Rendezvous meeting(3);
      const auto body = [&](auto...) {
        const volatile float smallest = std::numeric_limits<float>::min();
        EXPECT_EQ(std::bit_cast<std::uint32_t>(smallest / 2) == 0, flush);
      };
      FakeKernel kernel({meeting_at(meeting, {.units = 3, .body = body})}, {}, flush);
      kernel.launch(executor);
      EXPECT_EQ(FloatMode::current(), FloatMode::standard(caller_flushes));
    }
  }
}

TEST(Executor, AnInterruptStopsALongTask) {
  struct Interrupt {};
  for (const int threads : {1, 2}) {
    for (const auto policy : {ThreadPolicy::balanced, ThreadPolicy::blocks}) {
      Executor executor({.max_threads = threads});
      std::atomic<std::int64_t> ran = 0;
      const auto body = [&](auto, auto, auto begin, auto end) {
        std::this_thread::sleep_for(1ms * (end - begin));
        ran += end - begin;
      };
      FakeKernel kernel(
          {{.info = {.policy = policy, .cost_per_unit = 3000000}, .units = 60000, .body = body},
           {.body = [](auto...) { ADD_FAILURE() << "the next task started"; }}});
      kernel.on_check = [] { throw Interrupt(); };
      EXPECT_THROW(kernel.launch(executor), Interrupt);
      EXPECT_LT(ran, 60000);
    }
  }
}

TEST(Executor, SeveralThreadsLaunchAtOnce) {
  Executor executor({.max_threads = 3, .always_share = true});
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([&] {
      std::vector<int> counts(1000);
      const auto body = [&](auto, auto, auto begin, auto end) {
        for (; begin < end; ++begin) ++counts[begin];
      };
      FakeKernel kernel({{.units = 1000, .body = body}});
      for (int launch = 0; launch < 300; ++launch) kernel.launch(executor);
      EXPECT_EQ(std::ranges::count(counts, 300), 1000);
    });
  }
}

#ifndef _WIN32
TEST(Executor, AForkedChildGetsWorkersOfItsOwn) {
  auto executor =
      std::make_unique<Executor>(ExecutorOptions{.max_threads = 2, .always_share = true});
  const auto threads_used = [&] {
    Rendezvous meeting(2);
    Visits visits;
    FakeKernel({meeting_at(meeting, visits.task({.policy = ThreadPolicy::balanced}, 100))})
        .launch(*executor);
    return visits.by_thread.size();
  };
  ASSERT_EQ(threads_used(), 2U);

  // The fork comes while another thread's launch holds the team.
  std::atomic<bool> started = false;
  std::atomic<bool> forked = false;
  std::jthread other([&] {
    const auto body = [&](auto...) {
      started = true;
      while (!forked) std::this_thread::yield();
    };
    FakeKernel({{.units = 2, .body = body}}).launch(*executor);
  });
  while (!started) std::this_thread::yield();

  const pid_t child = fork();
  if (child == 0) {
    const bool shared = threads_used() == 2;
    executor.reset();
    _exit(shared ? 0 : 1);
  }
  forked = true;
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}
#endif

#ifdef __linux__
TEST(Executor, IdleWorkersSleep) {
  Executor executor({.max_threads = 3, .always_share = true});
  Rendezvous meeting(3);
  FakeKernel({meeting_at(meeting, {.units = 3})}).launch(executor);

  const auto sleepers = [] {
    int count = 0;
    for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
      std::string status;
      std::getline(std::ifstream(thread.path() / "stat"), status);
      count += status.find("(liangyi) S") != std::string::npos ? 1 : 0;
    }
    return count;
  };
  for (int tries = 0; tries < 3000 && sleepers() < 2; ++tries) std::this_thread::sleep_for(10ms);
  EXPECT_EQ(sleepers(), 2);
}
#endif

TEST(Executor, ProfilesEachTask) {
  Executor executor;
  executor.start_profiling();
  const auto sleep = [](auto...) { std::this_thread::sleep_for(1ms); };
  FakeKernel kernel({{.info = {}, .body = [](auto...) {}}, {.body = sleep}});
  for (int launch = 0; launch < 3; ++launch) kernel.launch(executor);

  const auto tasks = executor.profiler()->tasks();
  ASSERT_EQ(tasks.size(), 2U);
  EXPECT_TRUE(tasks[0].name.starts_with("fake_") && tasks[0].name.ends_with("_0_serial"));
  EXPECT_EQ(tasks[1].count, 3);
  EXPECT_GE(tasks[1].min, 1ms);
  EXPECT_EQ(executor.profiler()->trace().size(), 6U);
}

}  // namespace
}  // namespace ly::runtime
