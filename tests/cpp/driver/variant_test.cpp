#include "driver/variant.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <set>

#include "driver/kernel_draft.h"
#include "layout/tree.h"
#include "support/error.h"

namespace ly::driver {
namespace {

using layout::Shape;

/// An array of f32, placed and strided in elements.
struct Argument {
  std::int64_t start = 0;
  Shape shape;
  Shape strides;
  bool is_written = true;

  std::multiset<std::int64_t> elements() const {
    std::multiset<std::int64_t> all;
    for (std::int64_t k = 0; k < layout::product(shape); ++k) {
      const Shape index = layout::unflatten(k, shape);
      all.insert(std::inner_product(index.begin(), index.end(), strides.begin(), start));
    }
    return all;
  }
};

struct Chosen {
  VariantKey key;
  std::vector<ir::Array> arrays;
};

Chosen choose(const std::vector<Argument>& arguments) {
  KernelDraft draft("test");
  std::vector<std::uint64_t> slots(64);
  for (const Argument& argument : arguments) {
    const int rank = static_cast<int>(argument.shape.size());
    draft.add_array("a", {.members = {{"", Scalar::f32, {}}}, .rank = rank});
    ArrayParameter& parameter = draft.signature().arrays.back();
    parameter.is_written = argument.is_written;
    slots[parameter.slot] = 4096 + 4 * argument.start;
    for (int axis = 0; axis < rank; ++axis) {
      slots[parameter.extent_slot(axis)] = argument.shape[axis];
      slots[parameter.stride_slot(axis)] = argument.shape[axis] > 1 ? argument.strides[axis] : 0;
    }
  }
  VariantKey key =
      choose_variant(draft.signature(), slots.data(), *std::pmr::new_delete_resource());
  specialize(draft.ir(), draft.signature(), key);
  return {std::move(key), draft.ir().arrays};
}

/// With 0 for one that stays in a slot.
Shape known_strides(const Argument& argument) {
  Shape strides;
  for (const Chosen chosen = choose({argument}); const ir::Axis& axis : chosen.arrays[0].axes) {
    strides.push_back(axis.digits[0].stride.is_known() ? axis.digits[0].stride.value : 0);
  }
  return strides;
}

TEST(Variant, KnowsTheStridesThatMakeVectorLoads) {
  EXPECT_EQ(known_strides({0, {9, 9}, {9, 1}}), (Shape{0, 1}));
  EXPECT_EQ(known_strides({0, {9, 9}, {-20, 1}}), (Shape{0, 1}));
  EXPECT_EQ(known_strides({0, {9, 9}, {1, 9}}), (Shape{1, 0}));
  EXPECT_EQ(known_strides({0, {9, 9}, {18, 2}}), (Shape{0, 0}));
  EXPECT_EQ(known_strides({0, {9, 3}, {3, 1}}), (Shape{3, 1}));
  EXPECT_EQ(known_strides({0, {9, 3}, {5, 1}}), (Shape{0, 1}));
  EXPECT_EQ(known_strides({0, {9, 2, 3}, {6, 3, 1}}), (Shape{6, 3, 1}));
}

TEST(Variant, DoesNotDependOnLargeExtents) {
  EXPECT_EQ(choose({{0, {9, 9}, {9, 1}}}).key, choose({{0, {1, 700}, {700, 1}}}).key);
  EXPECT_EQ(choose({{0, {9}, {1}}}).key, choose({{0, {0}, {1}}}).key);
}

TEST(Variant, IsWideFromItsSpan) {
  EXPECT_FALSE(choose({{0, {2, 8}, {kWideOffset / 2, 1}}}).arrays[0].wide);
  EXPECT_TRUE(choose({{0, {3, 8}, {-kWideOffset / 2, 1}}}).arrays[0].wide);
}

TEST(Variant, KeepsFullSpeedForColumnsHalvesAndRepeats) {
  const auto is_aliased = [](const std::vector<Argument>& arguments) {
    return std::ranges::any_of(choose(arguments).key.arrays, &ArrayForm::aliased);
  };
  EXPECT_FALSE(is_aliased({{0, {9}, {2}}, {1, {9}, {2}}}));
  EXPECT_FALSE(is_aliased({{0, {9, 5}, {10, 1}}, {5, {9, 5}, {10, 1}}}));
  EXPECT_FALSE(is_aliased({{0, {9}, {1}, false}, {1, {9}, {1}, false}}));
  EXPECT_FALSE(is_aliased({{0, {9}, {1}}, {0, {9}, {1}}}));
  EXPECT_EQ(choose({{0, {9}, {1}}, {0, {9}, {1}}}).key.arrays[1].same_as, 0);
  EXPECT_TRUE(is_aliased({{0, {9}, {1}}, {1, {9}, {1}, false}}));
  EXPECT_THROW(choose({{0, {9}, {0}}}), Error);
}

/// The promise of `ir::Array`, checked element by element for one pair of arguments.
void expect_sound(const std::vector<Argument>& arguments, const Chosen& chosen, int a, int b) {
  const auto merged = [&](int k) {
    return chosen.key.arrays[k].same_as < 0 ? k : chosen.key.arrays[k].same_as;
  };
  const auto has_group = [&](int k) { return chosen.arrays[merged(k)].alias_group >= 0; };
  const std::multiset<std::int64_t> mine = arguments[a].elements();
  const std::size_t own_uses = merged(a) == merged(b) ? 1 : 0;
  const bool shares = std::ranges::any_of(arguments[b].elements(), [&](std::int64_t element) {
    return mine.count(element) > own_uses;
  });
  EXPECT_TRUE(!shares || !arguments[a].is_written || (has_group(a) && has_group(b)));
}

TEST(Variant, RandomArraysThatShareAnElementShareAGroup) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto below = [&](int n) { return static_cast<int>(random() % n); };
  const auto stride = [&] { return (1 + below(8)) * (below(4) == 0 ? -1 : 1); };
  for (int round = 0; round < 5000; ++round) {
    std::vector<Argument> arguments;
    for (int k = 0; k < 3; ++k) {
      const Argument fresh{below(24), {1 + below(3), 1 + below(3)}, {stride(), stride()}};
      arguments.push_back(k > 0 && below(4) == 0 ? arguments[below(k)] : fresh);
      arguments.back().is_written = below(2) == 0;
    }
    const Chosen chosen = choose(arguments);
    for (int pair = 0; pair < 9; ++pair) expect_sound(arguments, chosen, pair / 3, pair % 3);
  }
}

}  // namespace
}  // namespace ly::driver
