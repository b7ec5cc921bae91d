#include "passes/sparse/upkeep.h"

#include "passes/sparse/structure.h"
#include "support/format.h"

namespace ly::passes::sparse {

using namespace ir;
using Kind = Level::Kind;

namespace {

/// Zeroes a block and marks it as not in use.
void wipe(Structure& s, Builder& b, int pool, Value block) {
  const Level level = s.level(pool);
  const Value word = b.open({Scalar::i32})[0];
  b.store(level.words, {block, word}, b.i32(0));
  b.for_({b.i32(0), b.i32(s.array(level.words).axes[1].extent.value), b.i32(1)},
         b.close({b.boolean(true)}));
  b.store(level.owners, {block, b.i32(std::ssize(axes_of(s.cells_of(pool))))}, b.i32(0));
}

void append_entry(Structure& s, Builder& b, int number, const Point& point) {
  const Level level = s.level(number);
  Values entry = s.coordinates(point, s.cells_of(number));
  if (const int list = s.nearest(Kind::dynamic, number); list >= 0) {
    entry.push_back(s.read_cell(list, point, false));
  }
  const Value slot = b.atomic(Combine::add, level.state, {b.i32(pool::kListed)}, b.i32(1));
  s.when(b.lt(slot, b.i32(s.array(level.list).axes[0].extent.value)), [&] {
    for (int column = 0; const Value value : entry)
      b.store(level.list, {slot, b.i32(column++)}, value);
  });
}

void build_list(Structure& s, Builder& b, int number) {
  const Level level = s.level(number);
  const int pool = s.nearest(Kind::pointer, number);
  const auto consider = [&](Value block, const Point& point) {
    Value is_active = s.flags_are_set(number, point);
    if (block) is_active = b.bit_and(is_active, b.eq(s.find_block(pool, point, true), block));
    s.when(is_active, [&] { append_entry(s, b, number, point); });
  };
  s.set_state(number, pool::kListed, b.i32(0));
  if (pool == number) return s.for_each_block(pool, consider);

  s.for_each_cell(s.cells_of(number), [&](const Values& place, const Point& point) {
    consider(pool >= 0 ? place[0] : Value{}, point);
  });
  const Value room = b.i32(s.array(level.list).axes[0].extent.value);
  s.when(
      b.lt(room, s.state(number, pool::kListed)),
      [&] {
        s.set_state(number, pool::kListed, room);
        b.report({.is_failure = true,
                  .pieces = {{strf("there is no room to list the active cells of {}", level.name)}},
                  .where = b.kernel().locations[b.location]},
                 {});
      },
      Unlikely);
}

}  // namespace

void refresh_list(Builder& b, int level) {
  Structure s(b);
  const int shared = s.level(level).shared;
  const Value revision =
      b.add(b.load(shared, {b.i32(pool::kRevision)}), b.load(shared, {b.i32(pool::kChanged)}));
  b.store(shared, {b.i32(pool::kRevision)}, revision);
  b.store(shared, {b.i32(pool::kChanged)}, b.i32(0));
  s.when(b.ne(s.state(level, pool::kListRevision), revision), [&] {
    build_list(s, b, level);
    s.set_state(level, pool::kListRevision, revision);
  });
}

void collect_garbage(Builder& b, int pool) {
  Structure s(b);
  const Level level = s.level(pool);
  s.when(b.ne(s.state(pool, pool::kHasGarbage), b.i32(0)), [&] {
    s.set_state(pool, pool::kSpare, b.max(s.state(pool, pool::kSpare), b.i32(0)));
    s.for_each_block(pool, [&](Value block, const Point& point) {
      s.when(b.ne(s.find_block(pool, point, true), block), [&] {
        wipe(s, b, pool, block);
        const Value top = b.atomic(Combine::add, level.state, {b.i32(pool::kSpare)}, b.i32(1));
        b.store(level.spare, {top}, block);
      });
    });
    s.set_state(pool, pool::kHasGarbage, b.i32(0));
  });
}

void deactivate_all(Builder& b, int level) {
  Structure s(b);
  s.note_change(level);
  std::vector<int> pools;
  for (int at = level; at < std::ssize(b.kernel().levels); ++at) {
    if (!s.is_within(at, level)) continue;
    const bool is_pool = s.level(at).kind == Kind::pointer;
    if (is_pool) pools.push_back(at);
    const Array cells = s.cells_of(at);
    const int above = s.pool_of(cells);
    if (above >= level) continue;  // Its cells go when that pool is wiped.
    const int stored = s.stored(s.level(at).cells);
    const Value zero = b.integer(cells.element, 0);
    if (!is_pool) {
      s.for_each_cell(cells,
                      [&](const Values& place, const Point&) { b.store(stored, place, zero); });
      continue;
    }
    // A table may be far larger than its active part, so the blocks lead to their cells.
    s.for_each_block(at, [&](Value, const Point& point) {
      b.store(stored, s.place(cells, s.find_block(above, point, true), point), zero);
    });
  }
  for (const int pool : pools) {
    s.for_each_block(pool, [&](Value block, const Point&) { wipe(s, b, pool, block); });
    s.set_state(pool, pool::kMostUsed, s.state(pool, pool::kUsed));
    for (const pool::State word : {pool::kUsed, pool::kSpare, pool::kHasGarbage}) {
      s.set_state(pool, word, b.i32(0));
    }
  }
}

}  // namespace ly::passes::sparse
