#include "passes/sparse/upkeep.h"

#include <algorithm>
#include <functional>

#include "passes/sparse/structure.h"
#include "support/format.h"

namespace ly::passes::sparse {

using namespace ir;
using Kind = Level::Kind;

namespace {

/// Zeroes each block of a pool for which `is_dead` holds, marks it as not in use, and calls `then`.
/// On a GPU, neighbouring threads first zero neighbouring words.
void wipe(Structure& s, Builder& b, int pool, bool on_cpu,
          const std::function<Value(Value, const Point&)>& is_dead,
          const std::function<void(Value)>& then) {
  constexpr std::int64_t kMostThreads = 128;
  const Level level = s.level(pool);
  const std::int64_t words = s.array(level.words).axes[1].extent.value;
  const std::int64_t threads = on_cpu ? 1 : std::min(words, kMostThreads);
  const auto zero = [&](Value block, Value first) {
    b.store(level.words, {block, b.open({Scalar::i32})[0]}, b.i32(0));
    b.for_({first, b.i32(words), b.i32(threads)}, b.close({b.boolean(true)}));
  };
  if (threads > 1) {
    Values thread;
    const auto zero_part = [&](Value block, const Point& point) {
      s.when(is_dead(block, point), [&] { zero(block, thread[0]); });
    };
    s.for_each_block(pool, zero_part, {b.i32(0), b.i32(threads)}, &thread);
  }
  s.for_each_block(pool, [&](Value block, const Point& point) {
    s.when(is_dead(block, point), [&] {
      if (threads == 1) zero(block, b.i32(0));
      b.store(level.owners, {block, b.i32(std::ssize(axes_of(s.cells_of(pool))))}, b.i32(0));
      then(block);
    });
  });
}

void push_free_block(Builder& b, const Level& pool, Value block) {
  const Value top = b.atomic(Combine::add, pool.state, {b.i32(pool::kSpare)}, b.i32(1));
  b.store(pool.spare, {top}, block);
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

/// Stacks every block that is not in use, also one that was taken and never given a cell.
void restack_free_blocks(Structure& s, Builder& b, int pool) {
  const Level level = s.level(pool);
  const Value first = b.i32(pool::kFirstBlock);
  const Value used = b.min(s.state(pool, pool::kUsed), b.sub(b.max(s.room(pool), first), first));
  const Value in_use = b.i32(std::ssize(axes_of(s.cells_of(pool))));
  s.set_state(pool, pool::kUsed, used);
  s.set_state(pool, pool::kSpare, b.i32(0));
  s.for_each({first, b.add(first, used)}, [&](const Values& block) {
    s.when(b.eq(b.load(level.owners, {block[0], in_use}), b.i32(0)),
           [&] { push_free_block(b, level, block[0]); });
  });
}

/// Clears entries that were claimed and never filled, and those past the end of an emptied list.
void clear_stale_entries(Structure& s, Builder& b, int pool) {
  const Level level = s.level(pool);
  const Array cells = s.cells_of(pool);
  const int table = s.stored(level.cells);
  const bool holds_chunks = level.parent >= 0 && s.level(level.parent).kind == Kind::dynamic;
  s.for_each_cell(cells, [&](const Values& place, const Point& point) {
    const Value entry = b.load(table, place);
    Value is_stale = b.eq(entry, b.i32(pool::kBeingActivated));
    if (holds_chunks) {
      const Value start = b.mul(s.whole(point[axes_of(cells).back()]), b.i32(level.longest));
      const Value is_past_end = b.le(s.read_cell(level.parent, point, false), start);
      is_stale = b.bit_or(is_stale, b.bit_and(is_past_end, b.ne(entry, b.i32(pool::kInactive))));
    }
    s.when(is_stale, [&] { b.store(table, place, b.i32(pool::kInactive)); }, Unlikely);
  });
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

void collect_garbage(Builder& b, int pool, bool on_cpu) {
  Structure s(b);
  const Level level = s.level(pool);
  s.when(b.ne(s.state(pool, pool::kHasGarbage), b.i32(0)), [&] {
    s.set_state(pool, pool::kSpare, b.max(s.state(pool, pool::kSpare), b.i32(0)));
    const auto is_unreachable = [&](Value block, const Point& point) {
      return b.ne(s.find_block(pool, point, true), block);
    };
    wipe(s, b, pool, on_cpu, is_unreachable,
         [&](Value block) { push_free_block(b, level, block); });
    s.set_state(pool, pool::kHasGarbage, b.i32(0));
  });
}

void deactivate_all(Builder& b, int level, bool on_cpu) {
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
    wipe(s, b, pool, on_cpu, [&](Value, const Point&) { return b.boolean(true); }, [](Value) {});
    s.set_state(pool, pool::kMostUsed, s.state(pool, pool::kUsed));
    for (const pool::State word : {pool::kUsed, pool::kSpare, pool::kHasGarbage}) {
      s.set_state(pool, word, b.i32(0));
    }
  }
}

void repair(Builder& b, int level) {
  Structure s(b);
  s.note_change(level);
  if (s.level(level).kind != Kind::pointer) return;
  restack_free_blocks(s, b, level);
  clear_stale_entries(s, b, level);
  s.set_state(level, pool::kHasGarbage, b.i32(1));
}

bool is_upkeep(const Kernel& kernel, const Inst& loop) {
  if (kernel.levels.empty() || loop.op != Op::parallel) return false;
  bool writes_state = false;
  walk(kernel, loop.body(), [&](Value, const Inst& inst) {
    if (inst.op != Op::atomic) return;
    writes_state |= std::ranges::count(kernel.levels, inst.imm, &Level::state) != 0;
  });
  return writes_state;
}

}  // namespace ly::passes::sparse
