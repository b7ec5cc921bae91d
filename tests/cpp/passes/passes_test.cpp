// Each file in cases/ is `// run: passes`, a kernel, `// expect:`, and what the passes make of it.

#include "passes/passes.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "data_path.h"
#include "ir/text.h"
#include "ir/verify.h"

namespace ly::passes {
namespace {

void run_pass(const std::string& name, ir::Kernel& kernel) {
  const std::map<std::string, void (*)(ir::Kernel&)> passes = {
      {"demote_short_axes", demote_short_axes},
      {"fold_ranges", fold_ranges},
      {"forget_last_values", forget_last_values},
      {"forward_memory", forward_memory},
      {"fuse_products", fuse_products},
      {"group_accesses", group_accesses},
      {"hoist_invariants", hoist_invariants},
      {"inline_functions", inline_functions},
      {"lower_addresses", lower_addresses},
      {"lower_exits", lower_exits},
      {"offload", offload},
      {"promote_variables", promote_variables},
      {"protect_updates", [](ir::Kernel& k) { protect_updates(k, /*on_cpu=*/true); }},
      {"remove_dead_code", remove_dead_code},
      {"schedule_loops", [](ir::Kernel& k) { schedule_loops(k, {.lanes = 4}); }},
      {"share_reciprocals", share_reciprocals},
      {"share_variables", share_variables},
      {"simplify", simplify},
      {"unroll_loops", unroll_loops},
      {"vectorize", vectorize}};
  passes.at(name)(kernel);
  ir::verify(kernel);
}

std::vector<std::filesystem::path> cases() {
  const std::filesystem::directory_iterator folder(testing::data_path("passes/cases"));
  std::vector<std::filesystem::path> files(begin(folder), end(folder));
  std::ranges::sort(files);
  return files;
}

class PassCase : public ::testing::TestWithParam<std::filesystem::path> {};

TEST_P(PassCase, GivesTheExpectedText) {
  std::ostringstream contents;
  contents << std::ifstream(GetParam()).rdbuf();
  const std::string text = contents.str();
  const std::string run_mark = "// run:";
  const std::string expect_mark = "// expect:\n";
  const std::size_t names_at = text.find(run_mark) + run_mark.size();
  const std::size_t split = text.find(expect_mark);
  ASSERT_NE(split, std::string::npos);

  ir::Kernel kernel = ir::parse(text.substr(0, split));
  std::istringstream names(text.substr(names_at, text.find('\n', names_at) - names_at));
  for (std::string name; names >> name;) run_pass(name, kernel);
  const std::string result = ir::print(kernel);
  EXPECT_EQ(result, text.substr(split + expect_mark.size()));
  EXPECT_EQ(ir::print(ir::parse(result)), result);
}

INSTANTIATE_TEST_SUITE_P(Files, PassCase, ::testing::ValuesIn(cases()),
                         [](const auto& info) { return info.param.stem().string(); });

}  // namespace
}  // namespace ly::passes
