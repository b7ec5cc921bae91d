#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <set>
#include <sstream>
#include <tuple>

#include "codegen/cpu/compile.h"
#include "ir/text.h"

namespace ly::codegen {
namespace {

constexpr int kLength = 37;

// A divergent branch, a gather, rounding, half floats, library maths and a masked tail.
constexpr std::string_view kKernel = R"(kernel sample frontend slots 4
array @x f32 $2 [37 by 1]
array @y f32 $3 [37 by 1]
{
  parallel 0:i32, 37:i32 { (%i: i32)
    %x = load f32 @x %i
    %low = lt u1 %x, 30:f32
    if %low {
      %down = floor f32 %x
      %k = cast i32 %down
      %other = load f32 @x %k
      %half = cast f16 %other
      %whole = cast f32 %half
      %wave = sin f32 %whole
      %sum = fma f32 %wave, %down, %x
      store @y %i, %sum
    } {}
  }
})";

// Each iteration waits for the flag of the one before, and then raises its own.
constexpr std::string_view kRelay = R"(kernel relay frontend slots 4
array @flag i32 $2 [100001 by 1]
array @data i32 $3 [100001 by 1]
{
  parallel 0:i32, 100000:i32 { (%i: i32)
    while {
      %seen = load i32 @flag %i
      %waits = eq u1 %seen, 0:i32
      yield %waits
    }
    %next = add i32 %i, 1:i32
    %value = load i32 @data %i
    store @data %next, %value
    store @flag %next, 1:i32
  }
})";

std::string assembly(const Cpu& cpu, int& lanes, std::string_view kernel = kKernel) {
  std::string text;
  CpuOptions options;
  options.cpu = cpu;
  options.verify = true;
  options.show_stages = {"asm"};
  options.show = [&](std::string_view, const std::string& shown) { text = shown; };
  lanes = compile_for_cpu(ir::parse(kernel), options).loops.at(0).lanes;
  return text;
}

TEST(Processors, EachGetsItsOwnWidth) {
  const std::tuple<Cpu, int, std::string> cases[] = {
      {{"x86_64-linux-gnu", "x86-64-v2", ""}, 8, "roundps"},
      {{"x86_64-linux-gnu", "x86-64-v3", ""}, 16, "%ymm"},
      {{"x86_64-linux-gnu", "x86-64-v4", ""}, 32, "{%k"},
      {{"aarch64-linux-gnu", "generic", "+neon"}, 8, ".4s"}};
  for (const auto& [cpu, expected_lanes, instruction] : cases) {
    int lanes = 0;
    EXPECT_NE(assembly(cpu, lanes).find(instruction), std::string::npos) << cpu.name;
    EXPECT_EQ(lanes, expected_lanes) << cpu.name;
  }
}

TEST(Processors, OnArmOnlyFlagsGetFences) {
  const auto barriers = [](std::string_view kernel) {
    int lanes = 0;
    std::istringstream text(assembly({"aarch64-linux-gnu", "generic", "+neon"}, lanes, kernel));
    std::set<std::string> kinds;
    for (std::string word; text >> word;) {
      if (word == "dmb" && text >> word) kinds.insert(word);
    }
    return kinds;
  };
  EXPECT_EQ(barriers(kRelay), (std::set<std::string>{"ishld", "ish"}));
  EXPECT_TRUE(barriers(kKernel).empty());
}

TEST(Processors, TheOldestAndTheHostGiveTheSameAnswers) {
  const bool x86 = Cpu::host().triple.starts_with("x86");
  for (const Cpu& cpu : {Cpu::host(), Cpu{Cpu::host().triple, x86 ? "x86-64" : "generic", ""}}) {
    std::array<float, kLength> x{};
    std::array<float, kLength> y{};
    for (int i = 0; i < kLength; ++i) x[i] = static_cast<float>(i * 7 % kLength) + 0.25F;
    CpuOptions options;
    options.cpu = cpu;
    const runtime::CompiledKernel kernel = load(compile_for_cpu(ir::parse(kKernel), options));
    const std::uint64_t slots[] = {0, 0, reinterpret_cast<std::uintptr_t>(x.data()),
                                   reinterpret_cast<std::uintptr_t>(y.data())};
    std::array<std::int64_t, kMeasureHeader> measured{};
    kernel.entries.at(0).measure(slots, nullptr, measured.data());
    ASSERT_EQ(measured[kMeasureIterations], kLength);
    kernel.entries.at(0).run(slots, nullptr, 0, measured[kMeasureUnits]);
    for (int i = 0; i < kLength; ++i) {
      const float down = std::floor(x[i]);
      const float expected = x[i] < 30 ? std::sin(x[static_cast<int>(down)]) * down + x[i] : 0;
      EXPECT_NEAR(y[i], expected, 2e-5) << cpu.name << " at " << i;
    }
  }
}

}  // namespace
}  // namespace ly::codegen
