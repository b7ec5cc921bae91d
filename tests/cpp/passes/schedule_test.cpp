#include <gtest/gtest.h>

#include <set>
#include <sstream>

#include "ir/text.h"
#include "passes/cpu/schedule/task_analysis.h"
#include "passes/passes.h"
#include "support/error.h"

namespace ly::passes {
namespace {

constexpr std::string_view kArrays = R"(kernel k shallow slots 8
array @a f32 $2 [1024 by 1024] [1024 by 1]
array @b f32 $3 [1024 by 1024] [1024 by 1]
array @rows f32 $4 [1024 by 1]
array @sum f32 $5
array @order i32 $6 [1024 by 1]
)";

std::string over_grid(const std::string& body) {
  return "parallel 1:i32, 1023:i32, 1:i32, 1023:i32 { (%i: i32, %j: i32)\n" + body + "\n}";
}

const std::string kCopy = over_grid("%x = load f32 @a %i, %j; store @b %i, %j, %x");
const std::string kTranspose = over_grid("%x = load f32 @a %j, %i; store @b %i, %j, %x");
const std::string kSums = over_grid(
    "%x = load f32 @a %i, %j; %p = atomic.add.fast f32 @rows %i, %x;"
    "%q = atomic.add.fast f32 @sum %x");
const std::string kScatter = over_grid(
    "%k = load i32 @order %j; %x = load f32 @a %i, %j; %p = atomic.add.fast f32 @b %i, %k, %x;"
    "%n = add i32 %i, 1:i32; %q = atomic.add.fast f32 @b %n, %k, %x");
const std::string kRecurrence =
    over_grid("%m = add i32 %j, -1:i32; %x = load f32 @a %i, %m; store @a %i, %j, %x");
const std::string kShift =
    "parallel 0:i32, 500:i32 { (%i: i32)\n"
    "%m = add i32 %i, $7:i32; %x = load f32 @rows %m; store @rows %i, %x\n}";
const std::string kRowByRow = R"(parallel 0:i32, 1024:i32 { (%i: i32)
  for 0:i32, 1024:i32, 1:i32 { (%j: i32)
    %x = load f32 @a %i, %j; %p = atomic.add.fast f32 @rows %i, %x; yield true
  }
})";

Target target_with(InstructionSet set, std::int64_t cache_bytes = 0) {
  Target target{.machine = model_of(set)};
  target.machine.cache_bytes = cache_bytes;
  return target;
}

ir::Kernel offloaded(const std::string& loop) {
  ir::Kernel kernel = ir::parse(std::string(kArrays) + "{\n" + loop + "\n}\n");
  offload(kernel);
  return kernel;
}

struct Task {
  explicit Task(const std::string& loop, const Target& target = {})
      : target(target), kernel(offloaded(loop)) {}

  std::string chosen() { return print(choose_schedule(analysis), analysis); }
  std::string problem(const std::string& text) {
    return problem_with(parse_schedule(text, analysis), analysis);
  }

  Target target;
  ir::Kernel kernel;
  analysis::Facts facts{kernel};
  TaskAnalysis analysis{facts, kernel.body.body.at(0), target};
};

TEST(Choice, FollowsTheShapeOfTheLoop) {
  EXPECT_EQ(Task(kCopy).chosen(), "threads balanced\nloop 0 lanes 16 axis 1\n");
  EXPECT_EQ(Task(kTranspose).chosen(), "threads balanced\nloop 0 lanes 8 axis 1 strips 0\n");
  EXPECT_EQ(Task(kSums).chosen(),
            "threads balanced banded\nloop 0 lanes 16 axis 1\nupdate 0 privatized accumulator row\n"
            "update 1 atomic accumulator chunk\n");
  EXPECT_EQ(Task(kRecurrence).chosen(), "threads blocks\nloop 0 lanes 1 axis 1 unroll 8\n");
  EXPECT_EQ(Task(kShift).chosen(),
            "threads balanced\nloop 0 lanes 16 axis 0 group_tests scalar_fallback\n");
  EXPECT_EQ(Task(kRowByRow).chosen(),
            "threads balanced\nloop 0 lanes 1 axis 0 unroll 8\nloop 1 lanes 16 axis 0\n"
            "update 0 plain accumulator inner_loop\n");
}

TEST(Choice, FollowsTheMachine) {
  const auto loop_for = [](const Target& target) {
    Task task(kCopy, target);
    return choose_schedule(task.analysis).loops.at(task.analysis.parallel);
  };
  EXPECT_EQ(loop_for(target_with(InstructionSet::sse4)).lanes, 8);
  EXPECT_EQ(loop_for(target_with(InstructionSet::neon)).lanes, 8);
  EXPECT_EQ(loop_for(target_with(InstructionSet::avx2)).lanes, 16);
  EXPECT_EQ(loop_for(target_with(InstructionSet::avx512)).lanes, 32);
  EXPECT_TRUE(loop_for(target_with(InstructionSet::avx2, 1 << 20)).is_non_temporal);
  EXPECT_FALSE(loop_for(target_with(InstructionSet::avx2, 1 << 23)).is_non_temporal);
}

TEST(Legality, NamesWhatIsWrong) {
  const std::tuple<std::string, std::string, std::string> cases[] = {
      {kCopy, "threads serial", "no parallel loop"},
      {kCopy, "threads balanced; loop 0 lanes 3", "power of two"},
      {kCopy, "threads balanced; loop 0 lanes 4 unroll 2", "only scalar code"},
      {kCopy, "threads balanced; loop 0 lanes 4 axis 2", "no such axis"},
      {kCopy, "threads balanced; loop 0 lanes 4 strips 1", "strip-mined"},
      {kCopy, "threads balanced; loop 0 lanes 4 group_tests", "no test for a group"},
      {kCopy, "threads balanced; loop 0 lanes 4 non_temporal", "bypass"},
      {kCopy, "threads balanced banded", "no band"},
      {kRecurrence, "threads balanced", "more order"},
      {kRecurrence, "threads blocks; loop 0 lanes 4", "cannot be lanes"},
      {kRecurrence, "threads blocks; loop 0 lanes 1 axis 0", "keep their order"},
      {kRowByRow, "threads balanced; loop 0 lanes 4; loop 1 lanes 4", "has lanes already"},
      {kRowByRow, "threads balanced; loop 1 lanes 1", "only for its lanes"},
      {kSums, "threads balanced; update 1 plain", "other threads"},
      {kSums, "threads balanced; update 1 privatized", "cannot be privatized"},
      {kSums, "threads balanced; update 0 atomic accumulator chunk", "accumulator"},
      {kSums, "threads balanced; loop 0 lanes 4 axis 0; update 0 atomic accumulator row",
       "accumulator"},
      {kSums, "threads balanced; update 0 atomic batched", "scatter among lanes"},
      {kScatter, "threads balanced; update 0 privatized", "all be privatized"}};
  for (const auto& [loop, text, complaint] : cases) {
    const std::string problem = Task(loop).problem(text);
    EXPECT_NE(problem.find(complaint), std::string::npos) << text << ": " << problem;
  }
  EXPECT_EQ(Task(kSums).problem("threads balanced limit 1; update 1 plain"), "");
  EXPECT_NE(Task(kSums, {.deterministic = true}).problem("threads balanced"), "");
}

TEST(Legality, AnIllegalScheduleIsNotApplied) {
  ir::Kernel kernel = offloaded(kRecurrence);
  const auto with_lanes = [](TaskAnalysis& task) {
    return parse_schedule("threads blocks; loop 0 lanes 4", task);
  };
  EXPECT_THROW(apply_schedules(kernel, {}, with_lanes), Error);
}

TEST(Text, RefusesWhatIsNoSchedule) {
  for (const char* text :
       {"", "threads many", "threads balanced; loop 1 lanes 4", "threads balanced; loop 0 lanes -4",
        "threads balanced; update 0 plain", "threads balanced; loop 0 lanes 4 quickly"}) {
    EXPECT_THROW(Task(kCopy).problem(text), Error) << text;
  }
}

TEST(Draws, AreLegalSurviveTheirTextAndReachEveryChoice) {
  std::set<std::string> words;
  for (const std::string& loop : {kCopy, kSums, kScatter, kRecurrence, kShift, kRowByRow}) {
    Task task(loop, target_with(InstructionSet::avx2, 1024));
    for (std::uint64_t seed = 1; seed <= 100; ++seed) {
      const TaskSchedule drawn = draw_schedule(task.analysis, seed);
      const std::string text = print(drawn, task.analysis);
      ASSERT_EQ(problem_with(drawn, task.analysis), "") << text;
      ASSERT_TRUE(parse_schedule(text, task.analysis) == drawn) << text;
      std::istringstream stream(text);
      for (std::string word; stream >> word;) words.insert(word);
    }
  }
  for (const char* word : {"balanced", "ordered_when_short", "blocks", "limit", "banded", "strips",
                           "unroll", "group_tests", "scalar_fallback", "non_temporal", "atomic",
                           "privatized", "plain", "chunk", "row", "inner_loop", "batched"}) {
    EXPECT_TRUE(words.contains(word)) << word;
  }
}

// A launch may take one task from that variant, with the units that the other one measured.
TEST(Draws, GiveTheVariantWithAtomicsTheSameLoops) {
  Task usual(kScatter);
  Task with_atomics(kScatter, {.fallbacks = {.atomic_scatter = true}});
  for (std::uint64_t seed = 1; seed <= 50; ++seed) {
    const TaskSchedule first = draw_schedule(usual.analysis, seed);
    const TaskSchedule second = draw_schedule(with_atomics.analysis, seed);
    EXPECT_TRUE(first.loops == second.loops && first.threads == second.threads) << seed;
  }
}

}  // namespace
}  // namespace ly::passes
