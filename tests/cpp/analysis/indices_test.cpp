#include "analysis/indices.h"

#include <gtest/gtest.h>

#include <map>

#include "ir/text.h"

namespace ly::analysis {
namespace {

using ir::Value;

// Values are found by their line, the number after `!`.
constexpr std::string_view kKernel = R"(kernel k shallow slots 6
array @a i32 $2 [100 by $3] [100 by 1] aligned
{
  for 0:i32, 100:i32, 1:i32 !1 { (%i: i32)
    %next = add i32 %i, 1:i32 !2
    %row = mul i32 %next, $4:i32 !3
    %twice = shl i32 %row, 1:i32 !4
    %huge = add i32 %i, 2147483600:i32 !5
    %low = le u1 10:i32, %i
    %high = lt u1 %i, 20:i32
    %both = bit_and u1 %low, %high
    %r = if (i32) %both !6 {
      %back = add i32 %i, -10:i32 !7
      %clamped = max i32 %back, 0:i32 !8
      yield %clamped
    } {
      store @a %i, %i, %i !9
      yield 0:i32
    }
    if %high {} {
      store @a %i, %i, %r !10
    }
    %eights = mul i32 %i, 8:i32 !11
    %fours = add i32 %eights, 12:i32 !12
    %offset = mul i32 %i, $3:i32 !13
    %masked = bit_and i32 $4:i32, 10:i32 !14
    yield true
  }
})";

class Indices : public ::testing::Test {
 protected:
  Indices() {
    ir::walk(kernel, [&](Value v, const ir::Inst& inst) { at[kernel.where(inst).line] = v; });
    i = kernel[at[1]].body().params[0];
    n = kernel[at[3]].args.back();
  }

  const ir::Kernel kernel = ir::parse(kKernel);
  IndexAnalysis indices{kernel};
  std::map<int, Value> at;
  Value i;
  Value n;
};

TEST_F(Indices, AreSumsOfProducts) {
  const Polynomial row = (Polynomial(i) + Polynomial(1)) * Polynomial(n);
  EXPECT_TRUE(indices.polynomial(at[4]) == row + row);
  EXPECT_TRUE(indices.polynomial(at[8]) == Polynomial(at[8]));
}

TEST_F(Indices, ExpandAsFarAsTheClientAsks) {
  IndexAnalysis linear(kernel, {.max_degree = 1});
  EXPECT_TRUE(linear.polynomial(at[4]) == Polynomial(at[3]) * Polynomial(2));
  IndexAnalysis shallow(kernel, {.is_opaque = [&](Value v) { return v == at[2]; }});
  EXPECT_TRUE(shallow.polynomial(at[3]) == Polynomial(at[2]) * Polynomial(n));
  IndexAnalysis knowing(kernel, {.resolve = [&](Value v) { return v == at[8] ? at[7] : v; }});
  EXPECT_TRUE(knowing.polynomial(at[8]) == Polynomial(i) - Polynomial(10));
}

TEST_F(Indices, HaveRangesThatAllowForOverflow) {
  EXPECT_TRUE((indices.range(at[2]) == Interval{1, 100}));
  EXPECT_TRUE((indices.range(at[5]) == Interval{INT32_MIN, INT32_MAX}));
  EXPECT_TRUE((indices.range(at[14]) == Interval{0, 10}));
}

TEST_F(Indices, HaveNarrowerRangesUnderGuards) {
  EXPECT_TRUE((indices.range(i) == Interval{0, 99}));
  EXPECT_TRUE((indices.range(i, at[7]) == Interval{10, 19}));
  EXPECT_TRUE((indices.range(i, at[9]) == Interval{0, 99}));  // Either test may have failed.
  EXPECT_TRUE((indices.range(i, at[10]) == Interval{20, 99}));
  EXPECT_TRUE((indices.range(kernel[at[6]].results[0]) == Interval{0, 9}));
  EXPECT_EQ(indices.simplified(at[8]).value_or(Shifted{}).base, at[7]);
}

TEST_F(Indices, HaveAlignments) {
  EXPECT_EQ(indices.low_zeros(at[2]), 0);
  EXPECT_EQ(indices.low_zeros(at[11]), 3);
  EXPECT_EQ(indices.low_zeros(at[12]), 2);
  EXPECT_EQ(indices.low_zeros(at[13]), 2);  // By the stride of an aligned array.
}

}  // namespace
}  // namespace ly::analysis
