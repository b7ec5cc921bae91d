#include "layout/layout.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace ly::layout {
namespace {

TEST(Layout, PrintsCellsAsCStructs) {
  Tree tree;
  const NodeId blocks = tree.dense(kRoot, {0, 1}, {2});
  tree.place(blocks, Scalar::u8, "tag", 1);
  tree.place(tree.dense(blocks, {1, 0}, {3, 4}), Scalar::f64, "mass", 2, {-4, 0});
  EXPECT_EQ(print(tree, compile(tree)),
            "root\n"
            "  buffer 0 +0 dense i=2 j=2: 416 bytes, 104 a cell\n"
            "    +0 place tag u8: strides (208, 104)\n"
            "    +8 dense i=4 j=3: 96 bytes, 8 a cell\n"
            "      +0 place mass f64: strides (26 / 4 x 3, 13 / 3 x 1), indices from (-4, 0)\n");
}

TEST(Layout, LevelsThatFollowOnAreOneDigit) {
  Tree tree;
  const NodeId rows = tree.dense(tree.dense(tree.dense(kRoot, {0}, {3}), {0}, {1}), {0}, {5});
  const NodeId x = tree.place(tree.dense(rows, {1}, {7}), Scalar::f32, "x", 1);
  const Placement placement = placement_of(tree, compile(tree), x);
  EXPECT_EQ(placement.axes[0].digits, (std::vector<Digit>{{15, 7}}));
}

TEST(Layout, ComponentsShareABufferAndJoinWhenEvenlySpaced) {
  Tree tree;
  std::vector<NodeId> places;
  for (const std::uint64_t field : {1U, 2U, 1U, 1U}) {
    places.push_back(tree.place(tree.dense(kRoot, {0}, {32}), Scalar::f32, "", field));
  }
  const Layout layout = compile(tree);
  const auto at = [&](std::size_t k) { return placement_of(tree, layout, places[k]); };
  EXPECT_EQ(layout.buffers.size(), 2U);
  const Placement joined = join({at(0), at(2), at(3)}, {3}).value_or(Placement{});
  ASSERT_EQ(joined.axes.size(), 2U);
  EXPECT_EQ(joined.axes[1].digits, (std::vector<Digit>{{3, 32}}));
  EXPECT_FALSE(join({at(0), at(3), at(2)}, {3}));
}

TEST(Layout, EveryScalarOfARandomTreeHasBytesOfItsOwn) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto below = [&](std::size_t n) { return static_cast<int>(random() % n); };
  for (int round = 0; round < 200; ++round) {
    Tree tree;
    for (int k = 0; k < 5; ++k) tree.dense(below(k + 1), {below(3)}, {1 + below(3)});
    for (int k = 0; k < 6; ++k) {
      tree.place(1 + below(5), static_cast<Scalar>(1 + below(12)), "", below(4));
    }
    const Layout layout = compile(tree);
    std::set<std::pair<int, std::int64_t>> taken;
    for (NodeId id = 6; id < tree.size(); ++id) {
      const Placement placement = placement_of(tree, layout, id);
      const int size = byte_size(placement.element);
      for (std::int64_t cell = 0; cell < product(tree.shape(id)); ++cell) {
        const Shape index = unflatten(cell, tree.shape(id));
        std::int64_t offset = placement.offset;
        for (std::size_t k = 0; k < index.size(); ++k)
          offset += placement.axes[k].offset_of(index[k]);
        ASSERT_LE(offset, placement.reach());
        ASSERT_LE((offset + 1) * size, layout.buffers[placement.buffer].bytes);
        for (int byte = 0; byte < size; ++byte) {
          ASSERT_TRUE(taken.emplace(placement.buffer, offset * size + byte).second);
        }
      }
    }
  }
}

}  // namespace
}  // namespace ly::layout
