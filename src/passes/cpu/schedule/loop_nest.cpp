#include "passes/cpu/schedule/loop_nest.h"

namespace ly::passes {

using namespace ir;

namespace {

Value divide_up(Builder& b, Value count, Value each) {
  return b.binary(Op::floor_div, b.add(count, b.sub(each, b.i64(1))), each);
}

}  // namespace

LoopNest::LoopNest(Builder& builder, std::vector<std::pair<Value, Value>> bounds, int lanes,
                   bool has_tiles)
    : b_(builder), bounds_(std::move(bounds)) {
  if (has_tiles) take_tile(lanes);
  if (!tile_.empty()) lanes = 1;
  lanes_ = b_.i64(lanes);
  for (const auto& [begin, end] : bounds_) {
    const Value last = b_.cast(Scalar::i64, b_.max(end, begin));
    lengths_.push_back(b_.sub(last, b_.cast(Scalar::i64, begin)));
  }
  units_per_row_ = b_.binary(Op::floor_div, b_.add(lengths_.back(), b_.i64(lanes - 1)), lanes_);
  iterations_ = b_.mul(b_.mul(rows(), lengths_.back()), b_.i64(tile_size_));
}

void LoopNest::cut_into_strips(std::size_t axis) {
  constexpr std::int64_t kHeight = 16;
  // Fewer rows are better spent on threads.
  const Value is_long = b_.le(b_.i64(8 * kHeight), lengths_[axis]);
  if (b_.kernel().is_integer(is_long, 0)) return;
  count_strips({axis, bounds_[axis], b_.select(is_long, b_.i64(kHeight), b_.i64(1))});
  groups_ *= kHeight;
}

// Strips of about equal height, since a low one would fill the panel for little.
void LoopNest::cut_into_whole_strips(std::size_t axis, int most, int multiple) {
  const Value length = b_.max(lengths_[axis], b_.i64(1));
  const Value even = divide_up(b_, length, divide_up(b_, length, b_.i64(most)));
  const Value rounded = b_.mul(divide_up(b_, even, b_.i64(multiple)), b_.i64(multiple));
  count_strips({axis, bounds_[axis], b_.min(rounded, b_.i64(most)), true});
  groups_ *= b_.kernel().integer(strips_.height).value_or(most);
}

void LoopNest::count_strips(const Strips& strips) {
  strips_ = strips;
  lengths_[strips.axis] = divide_up(b_, lengths_[strips.axis], strips.height);
  const Scalar type = b_.type(strips.bounds.first).scalar;
  bounds_[strips.axis] = {b_.integer(type, 0), b_.cast(type, lengths_[strips.axis])};
}

std::pair<Value, Value> LoopNest::rows_of_strip(Value number) {
  const auto [begin, end] = strips_.bounds;
  const Scalar type = b_.type(begin).scalar;
  const Value top =
      b_.add(b_.cast(Scalar::i64, begin), b_.mul(b_.cast(Scalar::i64, number), strips_.height));
  const Value bottom = b_.min(b_.add(top, strips_.height), b_.cast(Scalar::i64, end));
  return {b_.cast(type, top), b_.cast(type, bottom)};
}

void LoopNest::run_strip(Values outer, Value first, Value end, const EmitRow& emit_row) {
  const auto [top, bottom] = rows_of_strip(outer[strips_.axis]);
  const Type type = b_.type(top);
  const Value unit = b_.open({Scalar::i64})[0];
  const auto [begin, stop] = bounds_of_units(unit, b_.add(unit, b_.i64(1)));
  const Values rows = {top, bottom, b_.integer(type, 1)};
  outer[strips_.axis] = b_.open({type})[0];
  emit_row(outer, begin, stop);
  b_.for_(rows, b_.close({b_.boolean(true)}));
  b_.for_({first, end, b_.i64(1)}, b_.close({b_.boolean(true)}));
}

void LoopNest::take_tile(int lanes) {
  constexpr std::int64_t kLargestTile = 4096;
  while (bounds_.size() > 1) {
    const auto size = b_.kernel().integer(b_.sub(bounds_.back().second, bounds_.back().first));
    if (!size || *size * tile_size_ > kLargestTile) return;
    tile_size_ *= *size;
    groups_ *= tile_.empty() ? (*size + lanes - 1) / lanes : *size;
    tile_.insert(tile_.begin(), bounds_.back());
    bounds_.pop_back();
  }
}

void LoopNest::run_tile(Values outer, std::pair<Value, Value> bounds, const EmitRow& emit_row) {
  const std::size_t next = outer.size() + 1 - bounds_.size();
  if (next == tile_.size()) return emit_row(outer, bounds.first, bounds.second);
  const Type type = b_.type(bounds.first);
  outer.push_back(b_.open({type})[0]);
  run_tile(std::move(outer), tile_[next], emit_row);
  b_.for_({bounds.first, bounds.second, b_.integer(type, 1)}, b_.close({b_.boolean(true)}));
}

Value LoopNest::rows() {
  Value product = b_.i64(1);
  for (std::size_t axis = 0; axis + 1 < lengths_.size(); ++axis) {
    product = b_.mul(product, lengths_[axis]);
  }
  return product;
}

Value LoopNest::units() { return b_.mul(rows(), units_per_row_); }

Value LoopNest::units_beyond(std::int64_t reach) {
  if (bounds_.size() == 1)
    return b_.add(b_.binary(Op::floor_div, b_.i64(reach), lanes_), b_.i64(2));
  Value slab = units_per_row_;
  for (std::size_t axis = 1; axis + 1 < lengths_.size(); ++axis)
    slab = b_.mul(slab, lengths_[axis]);
  return b_.mul(slab, b_.i64(reach + 1));
}

Value LoopNest::index_at(std::size_t axis, Value position) {
  const Value begin = bounds_[axis].first;
  return b_.add(b_.cast(b_.type(begin).scalar, position), begin);
}

std::pair<Value, Value> LoopNest::bounds_of_units(Value first, Value end) {
  const std::size_t axis = bounds_.size() - 1;
  const Value begin = index_at(axis, b_.mul(first, lanes_));
  return {begin, index_at(axis, b_.min(b_.mul(end, lanes_), lengths_.back()))};
}

void LoopNest::run_row(const Values& outer, Value first, Value end, const EmitRow& emit_row) {
  if (strips_.height && !strips_.is_whole) return run_strip(outer, first, end, emit_row);
  run_tile(outer, bounds_of_units(first, end), emit_row);
}

void LoopNest::run(Value first, Value end, const EmitRow& emit_row) {
  const std::size_t outer_axes = bounds_.size() - 1;
  if (outer_axes == 0) {
    run_row({}, first, end, emit_row);
    return;
  }
  // The carried values: the outer indices, the first unit within the row, and the units left.
  const auto split = [&](Value& number, Value radix) {
    const Value whole = number;
    const Value quotient =
        b_.div(b_.cast(Scalar::u64, whole), b_.cast(Scalar::u64, radix));  // Unsigned is cheaper.
    number = b_.cast(Scalar::i64, quotient);
    return b_.sub(whole, b_.mul(number, radix));
  };
  Values initial(outer_axes);
  Value rest = first;
  initial.push_back(split(rest, units_per_row_));
  for (std::size_t axis = outer_axes; axis-- > 0;) {
    initial[axis] = index_at(axis, axis == 0 ? rest : split(rest, lengths_[axis]));
  }
  initial.push_back(b_.sub(end, first));

  const Values state = b_.open(b_.types(initial));
  Values outer(state.begin(), state.end() - 2);
  const Value start = state[outer_axes];
  const Value stop = b_.min(units_per_row_, b_.add(start, state.back()));
  run_row(outer, start, stop, emit_row);

  Value carry = b_.boolean(true);
  for (std::size_t axis = outer_axes; axis-- > 0;) {
    outer[axis] = b_.add(outer[axis], b_.cast(b_.type(outer[axis]).scalar, carry));
    if (axis == 0) break;
    carry = b_.eq(outer[axis], bounds_[axis].second);
    outer[axis] = b_.select(carry, bounds_[axis].first, outer[axis]);
  }
  const Value left = b_.sub(state.back(), b_.sub(stop, start));
  outer.insert(outer.begin(), b_.lt(b_.i64(0), left));
  outer.insert(outer.end(), {b_.i64(0), left});
  b_.while_(initial, b_.close(outer));
}

}  // namespace ly::passes
