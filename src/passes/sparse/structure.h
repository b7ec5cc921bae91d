#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "ir/builder.h"
#include "layout/tree.h"
#include "support/pool_format.h"

namespace ly::passes::sparse {

using ir::Value;
using ir::Values;

/// An index counted from 0, as `outer * tile + inner`. Keeping the two apart lets a loop over a
/// tile find its block with no division, and with nothing that changes within the tile.
struct Position {
  Value outer;
  Value inner{};  ///< Nothing when `tile` is 1.
  std::int64_t tile = 1;
  std::int64_t extent = 1;
  bool is_inside = false;  ///< Known to be below `extent`.
};

/// A cell of some node, by axis number.
using Point = std::array<Position, layout::kMaxAxes>;

/// The numbers of an array's axes, without those of its element.
std::vector<std::size_t> axes_of(const ir::Array& array);

/// Emits the way from a cell's coordinates to its memory, in the tables of one kernel.
class Structure {
 public:
  explicit Structure(ir::Builder& builder) : b_(builder) {}

  // By value, since the tables grow.
  ir::Array array(int number) const;
  ir::Level level(int number) const;
  ir::Array cells_of(int number) const { return array(level(number).cells); }
  /// The nearest level of a kind, from `start` upwards, or -1.
  int nearest(ir::Level::Kind kind, int start) const;
  int pool_of(const ir::Array& array) const {
    return nearest(ir::Level::Kind::pointer, array.level);
  }
  bool is_within(int inner, int outer) const;
  /// The extent that memory is laid out for, which rounds a dynamic node up to whole chunks.
  std::int64_t stored_extent(const ir::Array& array, std::size_t axis) const;
  /// How many of an array's indices on an axis lie in one block.
  std::int64_t span(const ir::Array& array, std::size_t axis) const;
  std::int64_t capacity(int pool) const { return array(level(pool).owners).axes[0].extent.value; }
  /// Whether the pool gets its memory from the host as it fills.
  bool grows(int pool) const { return array(level(pool).state).axes[0].extent.value > pool::kRoom; }
  /// How many of its blocks have memory.
  Value room(int pool) { return grows(pool) ? state(pool, pool::kRoom) : b_.i32(capacity(pool)); }

  Point point_at(const ir::Array& array, const Values& indices);
  Value whole(const Position& position);
  /// The cell of `array` that holds a cell of a node at or below it.
  Point coarsen(const Point& point, const ir::Array& array);
  /// The cell of a pool's node that holds `point`, brought into range if it is outside.
  Point owner_of(const Point& point, int pool);
  Values coordinates(const Point& point, const ir::Array& array);

  /// A plain array for the same memory, whose first axis is the block if there is a pool.
  int stored(int number);
  /// The indices into `stored` of a point of the array itself.
  Values place(const ir::Array& array, Value block, const Point& point);

  /// What a pointer's table holds for the cell around `point`. Nothing for the pool -1.
  Value find_block(int pool, const Point& point, bool is_invariant);
  /// The entry of a level's `cells` around `point`, as an i32.
  Value read_cell(int number, const Point& point, bool is_invariant);
  /// Whether every bitmasked level from `start` upwards is active around `point`.
  Value flags_are_set(int start, const Point& point);
  Value load(int number, Values indices, bool is_invariant);

  Value state(int number, pool::State word) { return b_.load(level(number).state, {b_.i32(word)}); }
  void set_state(int number, pool::State word, Value value);
  /// Sets a word to 1, and leaves its cache line shared if it is 1 already.
  void raise(int number, int word);
  void note_change(int number) { raise(level(number).shared, pool::kChanged); }

  // Loads are reused until the block that made them closes, and those that may change until memory
  // changes.
  Values scoped(const std::function<Values()>& emit);
  Values branch(Value condition, const std::function<Values()>& then,
                const std::function<Values()>& otherwise, std::uint8_t flags = 0);
  void when(Value condition, const std::function<void()>& then, std::uint8_t flags = 0);
  void forget_changing_loads() { ++epoch_; }
  /// `make()`, or what it gave for the same key. A negative `kind` is free for callers.
  Value reuse(int kind, const Values& key, bool is_invariant, const std::function<Value()>& make);

  /// A parallel loop over a box.
  void for_each(const Values& bounds, const std::function<void(const Values&)>& body);
  /// A parallel loop over every stored element of `cells`, whose `place` and point it passes on.
  void for_each_cell(const ir::Array& cells,
                     const std::function<void(const Values&, const Point&)>& body);
  /// A parallel loop over the blocks of a pool that are in use, reachable or not.
  void for_each_block(int pool, const std::function<void(Value, const Point&)>& body,
                      const Values& inner_bounds = {}, Values* inner_indices = nullptr);

 private:
  using Known = std::map<std::tuple<int, std::uint32_t, Values>, Value>;

  Value quotient(const Position& position, std::int64_t divisor);
  Value remainder(const Position& position, std::int64_t divisor);

  ir::Builder& b_;
  std::map<int, int> stored_;
  Known known_;
  std::vector<Known::iterator> learnt_;
  std::uint32_t epoch_ = 1;
};

}  // namespace ly::passes::sparse
