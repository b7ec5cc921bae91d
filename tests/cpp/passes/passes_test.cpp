// Each file in cases/ is `// run: passes`, a kernel, `// expect:`, and what the passes make of it.
// `apply_schedules` takes a `// schedule:` line for each task. With LIANGYI_REWRITE_CASES set, the
// test writes what it finds after `// expect:`, to be read in the diff.

#include "passes/passes.h"
#include "passes/common/overflow_notices.h"
#include "passes/sparse/sort_lists.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <set>
#include <sstream>

#include "data_path.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "math/math.h"
#include "passes/common/unwind_recursion.h"
#include "passes/cpu/narrow_integers.h"
#include "passes/cpu/schedule/schedule.h"
#include "passes/cpu/unroll_searches.h"
#include "passes/grid/passes.h"
#include "passes/grid_pipeline.h"
#include "passes/work/count_work.h"
#include "support/error.h"

namespace ly::passes {
namespace {

constexpr std::string_view kExpectMark = "// expect:\n";
constexpr Target kTarget{.machine = {.vector_bits = 256, .cache_bytes = 1024}, .lanes = 4};
constexpr GridTarget kDevice{.reductions = ReductionScope::thread};

struct Case {
  explicit Case(const std::filesystem::path& path) {
    std::ostringstream contents;
    contents << std::ifstream(path).rdbuf();
    const std::string text = contents.str();
    input = text.substr(0, text.find(kExpectMark));
    expected = text.substr(input.size() + kExpectMark.size());
    std::istringstream lines(input);
    for (std::string line; std::getline(lines, line);) {
      const std::string rest = line.substr(line.find(':') + 1);
      if (line.starts_with("// schedule:")) schedules.push_back(rest);
      if (!line.starts_with("// run:")) continue;
      std::istringstream names(rest);
      for (std::string name; names >> name;) passes.push_back(name);
    }
  }

  std::string input;
  std::string expected;
  std::vector<std::string> passes;
  std::vector<std::string> schedules;
};

void run_pass(const std::string& name, ir::Kernel& kernel, const Case& given) {
  const auto next_schedule = [&, used = std::size_t{0}](TaskAnalysis& task) mutable {
    return parse_schedule(given.schedules.at(used++), task);
  };
  const std::map<std::string, std::function<void(ir::Kernel&)>> passes = {
      {"apply_schedules", [&](ir::Kernel& k) { apply_schedules(k, kTarget, next_schedule); }},
      {"carry_stored_values", carry_stored_values},
      {"count_work", count_work},
      {"cut_wavefronts", [](ir::Kernel& k) { cut_wavefronts(k, kTarget); }},
      {"demote_short_axes", demote_short_axes},
      {"expand_library", [](ir::Kernel& k) { math::expand_library(k, {}); }},
      {"expand_random", math::expand_random},
      {"fold_ranges", fold_ranges},
      {"forget_last_values", forget_last_values},
      {"forward_memory", forward_memory},
      {"fuse_loops", fuse_loops},
      {"fuse_products", fuse_products},
      {"group_accesses", group_accesses},
      {"guard_accesses", [](ir::Kernel& k) { guard_accesses(k, nullptr); }},
      {"hoist_invariants", hoist_invariants},
      {"inline_functions", inline_functions},
      {"inline_small_functions", inline_small_functions},
      {"isolate_wavefronts", [](ir::Kernel& k) { isolate_wavefronts(k, kTarget); }},
      {"lower_addresses", lower_addresses},
      {"lower_exits", lower_exits},
      {"lower_layouts", [](ir::Kernel& k) { lower_layouts(k, /*on_cpu=*/true); }},
      {"lower_reports", lower_reports},
      {"lower_sparse_accesses", lower_sparse_accesses},
      {"map_to_grid", [](ir::Kernel& k) { map_to_grid(k, kDevice); }},
      {"mark_recursion", mark_recursion},
      {"unwind_recursion", unwind_recursion},
      {"narrow_integers", narrow_integers},
      {"offload", offload},
      {"check_totals", check_totals},
      {"order_recurrences", [](ir::Kernel& k) { order_recurrences(k, /*on_cpu=*/true); }},
      {"outline_repeats", outline_repeats},
      {"promote_variables", promote_variables},
      {"protect_updates", [](ir::Kernel& k) { protect_updates(k, /*on_cpu=*/true); }},
      {"prove_bounds", prove_bounds},
      {"recognize_reductions", recognize_reductions},
      {"refuse_stray_indices", refuse_stray_indices},
      {"remove_dead_code", remove_dead_code},
      {"schedule_loops", [](ir::Kernel& k) { schedule_loops(k, kTarget); }},
      {"share_reciprocals", [](ir::Kernel& k) { share_reciprocals(k, kTarget.machine); }},
      {"share_variables", share_variables},
      {"simplify", simplify},
      {"sort_lists", sort_lists},
      {"split_boundaries", split_boundaries},
      {"accumulate_updates", accumulate_updates},
      {"test_bounds_at_launch", test_bounds_at_launch},
      {"track_lanes", [](ir::Kernel& k) { track_lanes(k, {{.block_size = 48}}, 32); }},
      {"unroll_loops", unroll_loops},
      {"unroll_searches", unroll_searches},
      {"vectorize", [](ir::Kernel& k) { vectorize(k, kTarget.machine); }}};
  passes.at(name)(kernel);
  ir::verify(kernel);
}

/// The kernel as text, after the error if a pass refuses it.
std::string text_after(const std::string& name, ir::Kernel& kernel, const Case& given) {
  try {
    run_pass(name, kernel, given);
  } catch (const Error& error) {
    return strf("// error: {}\n{}", error.what(), ir::print(kernel));
  }
  return ir::print(kernel);
}

std::vector<std::filesystem::path> cases() {
  const std::filesystem::directory_iterator folder(testing::data_path("passes/cases"));
  std::vector<std::filesystem::path> files(begin(folder), end(folder));
  std::ranges::sort(files);
  return files;
}

class PassCase : public ::testing::TestWithParam<std::filesystem::path> {};

TEST_P(PassCase, GivesTheExpectedText) {
  const Case given(GetParam());
  ir::Kernel kernel = ir::parse(given.input);
  std::string result;
  for (const std::string& name : given.passes) result = text_after(name, kernel, given);
  if (std::getenv("LIANGYI_REWRITE_CASES") != nullptr) {
    std::ofstream(GetParam()) << given.input << kExpectMark << result;
  }
  EXPECT_EQ(result, given.expected);
  EXPECT_EQ(ir::print(ir::parse(result)), ir::print(kernel));
}

INSTANTIATE_TEST_SUITE_P(Files, PassCase, ::testing::ValuesIn(cases()),
                         [](const auto& info) { return info.param.stem().string(); });

TEST(Pipelines, EveryPassChangesTheKernelOfSomeCase) {
  std::set<std::string> untested;
  const Observer note = [&](std::string_view step, const ir::Kernel&) { untested.emplace(step); };
  ir::Kernel for_cpu;
  lower_for_cpu(for_cpu, kTarget, note);
  ir::Kernel for_grid;
  lower_for_grid(for_grid, {.has_wide_accesses = true}, note);
  for (const char* stage : {"frontend", "shallow", "deep"}) ASSERT_EQ(untested.erase(stage), 1U);

  for (const auto& path : cases()) {
    const Case given(path);
    ir::Kernel kernel = ir::parse(given.input);
    for (const std::string& name : given.passes) {
      const std::string before = ir::print(kernel);
      if (text_after(name, kernel, given) != before) untested.erase(name);
    }
  }
  EXPECT_EQ(untested, std::set<std::string>{});
}

}  // namespace
}  // namespace ly::passes
