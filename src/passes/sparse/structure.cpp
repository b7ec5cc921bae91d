#include "passes/sparse/structure.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace ly::passes::sparse {

using namespace ir;
using Kind = Level::Kind;

namespace {

/// Where the axis of a number is among an array's.
std::size_t rank_of(const Array& array, std::size_t axis) {
  return static_cast<std::size_t>(std::popcount(array.axis_set & ((1U << axis) - 1)));
}

bool has_axis(const Array& array, std::size_t axis) { return (array.axis_set >> axis & 1U) != 0; }

}  // namespace

std::vector<std::size_t> axes_of(const Array& array) {
  std::vector<std::size_t> numbers;
  for (std::size_t axis = 0; axis < layout::kMaxAxes; ++axis) {
    if (has_axis(array, axis)) numbers.push_back(axis);
  }
  return numbers;
}

Array Structure::array(int number) const {
  return b_.kernel().arrays.at(static_cast<std::size_t>(number));
}

Level Structure::level(int number) const {
  return b_.kernel().levels.at(static_cast<std::size_t>(number));
}

int Structure::nearest(Kind kind, int start) const {
  while (start >= 0 && level(start).kind != kind) start = level(start).parent;
  return start;
}

bool Structure::is_within(int inner, int outer) const {
  while (inner > outer) inner = level(inner).parent;
  return inner == outer;
}

std::int64_t Structure::span(const Array& array, std::size_t axis) const {
  const auto& digits = array.axes[rank_of(array, axis)].digits;
  std::int64_t product = 1;
  for (std::size_t k = 1; k < digits.size(); ++k) product *= digits[k].size;
  return product;
}

std::int64_t Structure::stored_extent(const Array& array, std::size_t axis) const {
  if (!has_axis(array, axis)) return 1;
  const std::int64_t extent = array.axes[rank_of(array, axis)].extent.value;
  // An activity array has the axes of its level's cells, which lie in the pool above.
  const int above = array.role == Role::activity ? level(array.level).parent : array.level;
  if (nearest(Kind::pointer, above) < 0) return extent;
  const int pool = nearest(Kind::pointer, above);
  return stored_extent(cells_of(pool), axis) * span(array, axis);
}

Point Structure::point_at(const Array& array, const Values& indices) {
  Point point;
  for (std::size_t k = 0; const std::size_t axis : axes_of(array)) {
    const Value index = b_.sub(b_.cast(Scalar::i32, indices[k]), b_.i32(array.axes[k].first));
    point[axis] = {.outer = index, .extent = stored_extent(array, axis)};
    ++k;
  }
  return point;
}

Value Structure::whole(const Position& position) {
  if (position.tile == 1) return position.outer;
  return b_.add(b_.mul(position.outer, b_.i32(position.tile)), position.inner);
}

Value Structure::quotient(const Position& position, std::int64_t divisor) {
  if (divisor % position.tile != 0) {
    return b_.binary(Op::floor_div, whole(position), b_.i32(divisor));
  }
  return b_.binary(Op::floor_div, position.outer, b_.i32(divisor / position.tile));
}

Value Structure::remainder(const Position& position, std::int64_t divisor) {
  if (divisor % position.tile != 0) return b_.binary(Op::mod, whole(position), b_.i32(divisor));
  Position within = position;
  within.outer = b_.binary(Op::mod, position.outer, b_.i32(divisor / position.tile));
  return whole(within);
}

Point Structure::coarsen(const Point& point, const Array& array) {
  Point result;
  for (const std::size_t axis : axes_of(array)) {
    const Position& from = point[axis];
    const std::int64_t extent = stored_extent(array, axis);
    result[axis] = extent == from.extent ? from
                                         : Position{.outer = quotient(from, from.extent / extent),
                                                    .extent = extent,
                                                    .is_inside = from.is_inside};
  }
  return result;
}

// Stencils often step over the edge, and expect no harm. Any cell will do for them.
Point Structure::owner_of(const Point& point, int pool) {
  const Array cells = cells_of(pool);
  Point owner = coarsen(point, cells);
  for (const std::size_t axis : axes_of(cells)) {
    Position& position = owner[axis];
    if (position.is_inside) continue;
    const Value index = b_.cast(Scalar::u32, whole(position));
    const Value last = b_.integer(Scalar::u32, position.extent - 1);
    const bool wraps = std::has_single_bit(static_cast<std::uint64_t>(position.extent));
    const Value inside = wraps ? b_.bit_and(index, last) : b_.min(index, last);
    position = {
        .outer = b_.cast(Scalar::i32, inside), .extent = position.extent, .is_inside = true};
  }
  return owner;
}

Values Structure::coordinates(const Point& point, const Array& array) {
  Values values;
  for (const std::size_t axis : axes_of(array)) values.push_back(whole(point[axis]));
  return values;
}

int Structure::stored(int number) {
  if (const auto known = stored_.find(number); known != stored_.end()) return known->second;
  Array plain = array(number);
  const int pool = pool_of(plain);
  for (std::size_t k = 0; const std::size_t axis : axes_of(plain)) {
    if (pool >= 0) plain.axes[k].extent = {span(plain, axis)};
    if (pool >= 0) plain.axes[k].digits.erase(plain.axes[k].digits.begin());
    plain.axes[k++].first = 0;
  }
  if (pool >= 0) {
    plain.axes.insert(plain.axes.begin(), {0, {capacity(pool)}, {{0, {plain.block_stride}}}});
    plain.wide = capacity(pool) * plain.block_stride >= kWideOffset;
  }
  plain.level = -1;
  plain.axis_set = 0;
  plain.block_stride = 0;
  return stored_[number] = b_.kernel().add_array(std::move(plain));
}

Values Structure::place(const Array& array, Value block, const Point& point) {
  if (!block) return coordinates(point, array);
  Values indices = {block};
  for (const std::size_t axis : axes_of(array)) {
    indices.push_back(remainder(point[axis], span(array, axis)));
  }
  return indices;
}

Value Structure::load(int number, Values indices, bool is_invariant) {
  return reuse(number, indices, is_invariant, [&] {
    return b_.emit({.op = Op::load,
                    .type = array(number).element,
                    .flags = static_cast<std::uint8_t>(is_invariant ? Speculatable : 0),
                    .imm = number,
                    .args = indices});
  });
}

Value Structure::find_block(int pool, const Point& point, bool is_invariant) {
  return pool < 0 ? Value{} : read_cell(pool, owner_of(point, pool), is_invariant);
}

Value Structure::read_cell(int number, const Point& point, bool is_invariant) {
  const Array cells = cells_of(number);
  const Value block = find_block(pool_of(cells), point, is_invariant);
  // Only a pointer's coordinates have been brought into range.
  const bool is_safe = level(number).kind == Kind::pointer;
  const Values indices = place(cells, block, coarsen(point, cells));
  return b_.cast(Scalar::i32, load(stored(level(number).cells), indices, is_invariant && is_safe));
}

Value Structure::flags_are_set(int start, const Point& point) {
  Value all = b_.boolean(true);
  for (int at = nearest(Kind::bitmasked, start); at >= 0;
       at = nearest(Kind::bitmasked, level(at).parent)) {
    all = b_.bit_and(all, b_.ne(read_cell(at, point, false), b_.i32(0)));
  }
  return all;
}

void Structure::set_state(int number, pool::State word, Value value) {
  b_.store(level(number).state, {b_.i32(word)}, value);
}

void Structure::raise(int number, int word) {
  const Values index = {b_.i32(word)};
  when(
      b_.eq(b_.load(number, index), b_.i32(0)), [&] { b_.store(number, index, b_.i32(1)); },
      Unlikely);
}

Values Structure::scoped(const std::function<Values()>& emit) {
  const std::size_t before = learnt_.size();
  Values yields = emit();
  for (; learnt_.size() > before; learnt_.pop_back()) known_.erase(learnt_.back());
  return yields;
}

Values Structure::branch(Value condition, const std::function<Values()>& then,
                         const std::function<Values()>& otherwise, std::uint8_t flags) {
  return b_.if_(condition, [&] { return scoped(then); }, [&] { return scoped(otherwise); }, flags);
}

void Structure::when(Value condition, const std::function<void()>& then, std::uint8_t flags) {
  const auto arm = [&] {
    then();
    return Values{};
  };
  branch(condition, arm, [] { return Values{}; }, flags);
}

Value Structure::reuse(int kind, const Values& key, bool is_invariant,
                       const std::function<Value()>& make) {
  const Known::key_type whole_key{kind, is_invariant ? 0 : epoch_, key};
  if (const auto found = known_.find(whole_key); found != known_.end()) return found->second;
  const Value made = make();
  learnt_.push_back(known_.emplace(whole_key, made).first);
  return made;
}

void Structure::for_each(const Values& bounds, const std::function<void(const Values&)>& body) {
  forget_changing_loads();
  const Values indices = b_.open(std::vector<Type>(bounds.size() / 2, Scalar::i32));
  scoped([&] {
    body(indices);
    return Values{};
  });
  b_.parallel(bounds, b_.close());
}

void Structure::for_each_block(int pool, const std::function<void(Value, const Point&)>& body,
                               const Values& inner_bounds, Values* inner_indices) {
  const Array cells = cells_of(pool);
  const int owners = level(pool).owners;
  const Value first = b_.i32(pool::kFirstBlock);
  Values bounds = {first, b_.add(first, state(pool, pool::kUsed))};
  bounds.insert(bounds.end(), inner_bounds.begin(), inner_bounds.end());
  for_each(bounds, [&](const Values& indices) {
    const Value block = indices[0];
    if (inner_indices != nullptr) inner_indices->assign(indices.begin() + 1, indices.end());
    Point point;
    int column = 0;
    for (const std::size_t axis : axes_of(cells)) {
      point[axis] = {.outer = b_.load(owners, {block, b_.i32(column++)}),
                     .extent = stored_extent(cells, axis),
                     .is_inside = true};
    }
    when(b_.ne(b_.load(owners, {block, b_.i32(column)}), b_.i32(0)), [&] { body(block, point); });
  });
}

void Structure::for_each_cell(const Array& cells,
                              const std::function<void(const Values&, const Point&)>& body) {
  const int pool = pool_of(cells);
  const std::vector<std::size_t> axes = axes_of(cells);
  const auto size = [&](std::size_t axis) {
    return pool < 0 ? stored_extent(cells, axis) : span(cells, axis);
  };
  Values bounds;
  for (const std::size_t axis : axes) bounds.insert(bounds.end(), {b_.i32(0), b_.i32(size(axis))});
  Values within;
  const auto visit = [&](Value block, const Point& owner) {
    Point point;
    for (std::size_t k = 0; k < axes.size(); ++k) {
      const Value outer = owner[axes[k]].outer;
      point[axes[k]] = {outer ? outer : b_.i32(0), within[k], size(axes[k]),
                        stored_extent(cells, axes[k]), true};
    }
    body(place(cells, block, point), point);
  };
  if (pool >= 0) return for_each_block(pool, visit, bounds, &within);
  for_each(bounds, [&](const Values& indices) {
    within = indices;
    visit({}, {});
  });
}

}  // namespace ly::passes::sparse
