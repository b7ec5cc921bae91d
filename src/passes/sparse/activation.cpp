#include "passes/sparse/activation.h"

#include <utility>

#include "support/format.h"

namespace ly::passes::sparse {

using namespace ir;
using Kind = Level::Kind;

Activation::Activation(Builder& builder, Structure& structure) : b_(builder), s_(structure) {
  const auto count = static_cast<int>(b_.kernel().levels.size());
  for (int at = 0; at < count; ++at) {
    if (s_.level(at).kind != Kind::pointer) continue;
    define(at, 0, true,
           [&](const Point& point, const Values&) { return Values{allocate(at, point)}; });
  }
  for (int at = 0; at < count; ++at) {
    if (s_.level(at).kind != Kind::dynamic) continue;
    define(at, 1, false, [&](const Point& point, const Values& params) {
      grow_list(at, point, params.back());
      return Values{};
    });
  }
}

void Activation::define(int number, std::size_t extra_params, bool gives_block,
                        const std::function<Values(const Point&, const Values&)>& body) {
  const Array cells = s_.cells_of(number);
  Function function{.name = gives_block ? "activate" : "lengthen",
                    .params = std::vector<Type>(cells.axes.size() + extra_params, Scalar::i32),
                    .results = std::vector<Type>(gives_block ? 1 : 0, Scalar::i32)};
  const Values params = b_.open(function.params);
  Point point = s_.point_at(cells, params);
  for (Position& position : point) position.is_inside = gives_block;
  function.body = b_.close(s_.scoped([&] { return body(point, params); }));
  functions_[number] = static_cast<int>(b_.kernel().functions.size());
  b_.kernel().functions.push_back(std::move(function));
}

// Blocks are freed only between tasks, so while they are taken the stack only shrinks.
Value Activation::take_block(int pool) {
  const Level level = s_.level(pool);
  const auto count = [&](pool::State word, int change) {
    return b_.atomic(Combine::add, level.state, {b_.i32(word)}, b_.i32(change));
  };
  const Value zero = b_.i32(0);
  const Value height = s_.branch(
      b_.lt(zero, s_.state(pool, pool::kSpare)), [&] { return Values{count(pool::kSpare, -1)}; },
      [&] { return Values{zero}; })[0];
  return s_.branch(
      b_.lt(zero, height),
      [&] { return Values{b_.load(level.spare, {b_.sub(height, b_.i32(1))})}; },
      [&] { return Values{b_.add(count(pool::kUsed, 1), b_.i32(pool::kFirstBlock))}; })[0];
}

void Activation::ask_for_room(int pool, Value block) {
  const auto number = [&](std::int64_t value) { return b_.integer(Scalar::u64, value); };
  const auto address = [&](const Array& array, std::int64_t word) {
    const std::int64_t bytes = (array.offset + word) * byte_size(array.element);
    return b_.add(b_.arg(Scalar::u64, array.slot), number(bytes));
  };
  const Level level = s_.level(pool);
  Values values = {address(s_.array(level.state), pool::kRoom), b_.cast(Scalar::u64, block),
                   number(s_.capacity(pool))};
  const auto add_table = [&](int which, std::int64_t rows_per_block) {
    const Array table = s_.array(which);
    const std::int64_t row = table.axes[0].digits[0].stride.value * byte_size(table.element);
    values.insert(values.end(), {address(table, 0), number(row * rows_per_block),
                                 number(row * table.axes[0].extent.value)});
  };
  for (const int table : {level.words, level.owners, level.spare, level.list}) add_table(table, 1);
  for (int below = pool + 1; below < std::ssize(b_.kernel().levels); ++below) {
    if (s_.level(below).list < 0 || s_.nearest(Kind::pointer, below) != pool) continue;
    const Array cells = s_.cells_of(below);
    std::int64_t cells_per_block = 1;
    for (const std::size_t axis : axes_of(cells)) cells_per_block *= s_.span(cells, axis);
    add_table(s_.level(below).list, cells_per_block);
  }
  const Message::Piece piece{.type = Scalar::u64, .format = std::string(pool::kRequestFormat)};
  b_.report({.is_failure = true, .pieces = std::vector(values.size(), piece)}, values);
}

Value Activation::room_for(int pool, Value block) {
  const Value room = s_.room(pool);
  if (!s_.grows(pool)) return room;
  const auto ask = [&] {
    ask_for_room(pool, block);
    // An atomic, since nothing in the kernel says that the word has changed.
    return Values{b_.atomic(Combine::max, s_.level(pool).state, {b_.i32(pool::kRoom)}, room)};
  };
  return s_.branch(b_.le(room, block), ask, [&] { return Values{room}; }, Unlikely)[0];
}

// One thread wins the cell and takes a block, while the others wait those few instructions. Were
// each to bring a block, a GPU's thousands of losers would empty the pool. The winner's work is
// inside the loop, so lanes in lock step cannot starve it.
Value Activation::allocate(int pool, const Point& point) {
  const Level level = s_.level(pool);
  const Array cells = s_.cells_of(pool);
  const int table = s_.stored(level.cells);
  const Value sink = b_.i32(pool::kSink);
  const Value above = block_to_write(s_.pool_of(cells), point);
  const Values place = s_.place(cells, above, point);

  const auto publish = [&](Value block) {
    Values owner = s_.coordinates(point, cells);
    owner.push_back(b_.i32(1));
    for (int k = 0; const Value word : owner) b_.store(level.owners, {block, b_.i32(k++)}, word);
    s_.note_change(pool);
    b_.atomic(Combine::max, table, place, block);
    return Values{block};
  };
  const auto give_up = [&](Value room) {
    const Value blocks = b_.max(b_.sub(room, b_.i32(pool::kFirstBlock)), b_.i32(0));
    b_.atomic(Combine::min, level.state, {b_.i32(pool::kUsed)}, blocks);
    b_.atomic(Combine::bit_and, table, place, b_.i32(pool::kInactive));
    const std::string rest = strf(
        " blocks of its pool, so writes to further cells were dropped; a block that is deactivated "
        "comes free only after the loop. {}",
        s_.grows(pool) ? "A pool grows only as far as memory and ulimit -v allow"
                       : "On a GPU, raise device_memory_GB");
    b_.report({.is_failure = true,
               .pieces = {{level.name + " has used all ", Scalar::i32, "%d"}, {rest}}},
              {blocks});
    return Values{sink};
  };
  const auto win = [&] {
    const Value block = take_block(pool);
    const Value room = room_for(pool, block);
    return s_.branch(
        b_.le(room, block), [&] { return give_up(room); }, [&] { return publish(block); },
        Unlikely);
  };
  const auto contend = [&] {
    const Value busy = b_.i32(pool::kBeingActivated);
    b_.open({Scalar::i32});
    const Value seen = b_.atomic(Combine::max, table, place, busy);
    const Value block =
        s_.branch(b_.eq(seen, b_.i32(pool::kInactive)), win, [&] { return Values{seen}; })[0];
    return Values{b_.max(b_.while_({busy}, b_.close({b_.eq(block, busy), block}))[0], sink)};
  };
  if (!above) return contend()[0];
  return s_.branch(b_.eq(above, sink), [&] { return Values{sink}; }, contend, Unlikely)[0];
}

// The gap that a store beyond the end leaves is part of the list, so it gets chunks too.
void Activation::grow_list(int list, const Point& point, Value length) {
  const Value before =
      b_.atomic(Combine::max, s_.stored(s_.level(list).cells), place_to_write(list, point), length);
  s_.note_change(list);
  int chunks = list;
  while (chunks + 1 < std::ssize(b_.kernel().levels) && s_.level(chunks + 1).parent == chunks) {
    ++chunks;
  }
  const Array table = s_.cells_of(chunks);
  const std::size_t axis = axes_of(table).back();
  const Value size = b_.i32(s_.level(chunks).longest);
  Point chunk = point;
  chunk[axis] = {.outer = b_.open({Scalar::i32})[0], .extent = s_.stored_extent(table, axis)};
  s_.scoped([&] { return Values{call_allocate(chunks, s_.owner_of(chunk, chunks))}; });
  Block body = b_.close({b_.boolean(true)});
  const Value end = b_.div(b_.add(length, b_.sub(size, b_.i32(1))), size);
  b_.for_({b_.div(before, size), end, b_.i32(1)}, std::move(body));
}

Value Activation::call_allocate(int pool, const Point& owner) {
  return b_.call(functions_.at(pool), s_.coordinates(owner, s_.cells_of(pool)))[0];
}

Value Activation::claim(int pool, const Point& point, Value seen) {
  const Point owner = s_.owner_of(point, pool);
  const auto slowly = [&] {
    if (s_.level(pool).activates) return Values{call_allocate(pool, owner)};
    block_to_write(s_.pool_of(s_.cells_of(pool)), owner);
    return Values{b_.max(s_.find_block(pool, owner, false), b_.i32(pool::kSink))};
  };
  return s_.reuse(-1 - pool, s_.coordinates(owner, s_.cells_of(pool)), blocks_stay, [&] {
    const Value is_absent = b_.lt(seen, b_.i32(pool::kFirstBlock));
    return s_.branch(is_absent, slowly, [&] { return Values{seen}; }, Unlikely)[0];
  });
}

Value Activation::block_to_write(int pool, const Point& point) {
  return pool < 0 ? Value{} : claim(pool, point, s_.find_block(pool, point, blocks_stay));
}

Values Activation::place_to_write(int number, const Point& point) {
  const Array cells = s_.cells_of(number);
  return s_.place(cells, block_to_write(s_.pool_of(cells), point), s_.coarsen(point, cells));
}

void Activation::set_flag(int number, const Point& point) {
  const Level level = s_.level(number);
  const int flags = s_.stored(level.cells);
  const Values place = place_to_write(number, point);
  const auto key = -1 - number;
  s_.reuse(key, place, blocks_stay, [&] {
    s_.when(b_.eq(b_.load(flags, place), b_.integer(Scalar::u8, 0)), [&] {
      b_.store(flags, place, b_.integer(Scalar::u8, 1));
      if (level.list >= 0) s_.note_change(number);
    });
    return b_.boolean(true);
  });
}

void Activation::set_flags(int start, const Point& point) {
  for (int at = start; at >= 0; at = s_.level(at).parent) {
    const Level level = s_.level(at);
    if (level.kind == Kind::bitmasked && level.activates) set_flag(at, point);
  }
}

void Activation::lengthen(int list, const Point& point, Value length) {
  s_.when(
      b_.lt(s_.read_cell(list, point, false), length),
      [&] {
        Values args = s_.coordinates(point, s_.cells_of(list));
        args.push_back(length);
        b_.call(functions_.at(list), std::move(args));
      },
      Unlikely);
}

void Activation::activate(int number, const Point& point) {
  set_flags(s_.level(number).parent, point);
  if (s_.level(number).kind == Kind::bitmasked) return set_flag(number, point);
  const Value is_absent = b_.lt(s_.find_block(number, point, false), b_.i32(pool::kFirstBlock));
  s_.when(is_absent, [&] { call_allocate(number, s_.owner_of(point, number)); });
}

void Activation::deactivate(int number, const Point& point) {
  const Level level = s_.level(number);
  const Array cells = s_.cells_of(number);
  const Point own = level.kind == Kind::pointer ? s_.owner_of(point, number) : point;
  const Value before = s_.read_cell(number, own, false);
  const int least = level.kind == Kind::pointer ? pool::kFirstBlock : 1;
  s_.when(b_.le(b_.i32(least), before), [&] {
    const Value block = s_.find_block(s_.pool_of(cells), own, false);
    b_.store(s_.stored(level.cells), s_.place(cells, block, own), b_.integer(cells.element, 0));
    if (level.kind != Kind::bitmasked || level.list >= 0) s_.note_change(number);
    if (level.kind == Kind::bitmasked) return;
    for (int at = number; at < std::ssize(b_.kernel().levels); ++at) {
      const Level below = s_.level(at);
      if (below.kind == Kind::pointer && s_.is_within(at, number)) {
        s_.raise(below.state, pool::kHasGarbage);
      }
    }
    if (level.kind != Kind::dynamic) return;

    const Array table = s_.cells_of(number + 1);
    const std::size_t axis = axes_of(table).back();
    const Value reach = b_.i32(s_.level(number + 1).longest);
    const Value entries = b_.i32(s_.stored_extent(table, axis));
    const Value end = b_.min(b_.add(b_.div(b_.sub(before, b_.i32(1)), reach), b_.i32(1)), entries);
    Point entry = own;
    entry[axis] = {.outer = b_.open({Scalar::i32})[0], .extent = s_.stored_extent(table, axis)};
    b_.store(s_.stored(s_.level(number + 1).cells), s_.place(table, block, entry), b_.i32(0));
    b_.for_({b_.i32(0), end, b_.i32(1)}, b_.close({b_.boolean(true)}));
  });
}

Value Activation::append(int list, const Point& point) {
  const Level level = s_.level(list);
  set_flags(level.parent, point);
  const int lengths = s_.stored(level.cells);
  const Values place = place_to_write(list, point);
  const Value before = b_.atomic(Combine::add, lengths, place, b_.i32(1));
  const Value longest = b_.i32(level.longest);
  s_.when(
      b_.le(longest, before), [&] { b_.atomic(Combine::min, lengths, place, longest); }, Unlikely);
  s_.note_change(list);
  return before;
}

}  // namespace ly::passes::sparse
