#include "passes/grid/totals.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "ir/shared_array.h"
#include "ir/views.h"
#include "passes/emit/accumulators.h"

namespace ly::passes {

using namespace ir;

void Totals::declare(const Inst& update) {
  const auto [entry, is_new] = totals_.try_emplace({update.imm, update.combine, update.args});
  if (!is_new) {
    entry->second.update.in_bounds &= update.in_bounds;
    return;
  }
  entry->second = {update, b_.variable(update.type)};
  b_.set(entry->second.var,
         b_.constant(update.type, identity_of(update.combine, update.type.scalar)));
}

void Totals::add(Inst update) {
  const Value amount = ElementAccess{update}.value();
  update.args.pop_back();
  const Value var = totals_.at({update.imm, update.combine, update.args}).var;
  b_.set(var, combine(update, b_.get(var), amount));
}

// Never `Fast`, which would let the sign of the identity go.
Value Totals::combine(const Inst& update, Value a, Value b) {
  return b_.emit({.op = op_of(update.combine), .type = update.type, .args = {a, b}});
}

Value Totals::across_subgroup(Combine how, Value value) {
  const auto reduce = [&](Combine with, Value x) {
    return b_.emit({.op = Op::subgroup_reduce,
                    .type = b_.type(x),
                    .combine = with,
                    .args = {b_.integer(Scalar::u32, -1), x}});
  };
  if (!passes_nan_on(how)) return reduce(how, value);
  // A shader's own operations skip a NaN.
  const Value any_nan = reduce(Combine::bit_or, b_.cast(Scalar::u32, b_.ne(value, value)));
  return b_.select(b_.cast(Scalar::u1, any_nan), b_.real(b_.type(value), std::nan("")),
                   reduce(how == Combine::minimum ? Combine::min : Combine::max, value));
}

/// Each `group` of threads has a part. The result is right on the block's first thread.
Value Totals::across_block(const Inst& update, Value part, Value thread, int group) {
  const int count = block_size_ / group;
  const int parts = add_shared_array(b_.kernel(), "parts", update.type.scalar, {count});
  const auto publish = [&](Value condition, Value position, const std::function<Value()>& value) {
    b_.when(condition, [&] { b_.store(parts, {position}, value()); });
    b_.emit({.op = Op::barrier});
  };
  publish(b_.eq(b_.binary(Op::mod, thread, b_.i32(group)), b_.i32(0)),
          b_.binary(Op::floor_div, thread, b_.i32(group)), [&] { return part; });
  // Halves are folded until one thread is quicker than another barrier.
  constexpr int kFewParts = 8;
  int left = count;
  while (left > kFewParts) {
    const int half = (left + 1) / 2;
    publish(b_.lt(thread, b_.i32(left - half)), thread, [&] {
      const Value own = b_.load(parts, {thread});
      return combine(update, own, b_.load(parts, {b_.add(thread, b_.i32(half))}));
    });
    left = half;
  }
  const auto gather = [&] {
    Value total = b_.load(parts, {b_.i32(0)});
    for (int k = 1; k < left; ++k) total = combine(update, total, b_.load(parts, {b_.i32(k)}));
    return Values{total};
  };
  return b_.if_(b_.eq(thread, b_.i32(0)), gather, [&] { return Values{part}; })[0];
}

int Totals::commit(const Total& total, Value thread) {
  Inst update = total.update;
  const Scalar type = update.type.scalar;
  const bool may_meet = target_.reductions != ReductionScope::thread && bit_width(type) >= 32;
  Value value = b_.get(total.var);
  int group = 1;  // So many threads have been combined.
  if (may_meet && target_.subgroup_size > 1 && block_size_ % target_.subgroup_size == 0) {
    value = across_subgroup(update.combine, value);
    group = target_.subgroup_size;
  }
  shared_bytes_ += std::int64_t{block_size_ / group} * byte_size(type) + kSharedAlignment;
  if (may_meet && target_.reductions == ReductionScope::block && group < block_size_ &&
      shared_bytes_ <= target_.max_shared_bytes / 2) {
    value = across_block(update, value, thread, group);
    group = block_size_;
  }
  const Value changes = has_changed(b_, value, update.combine);
  const Value is_first = b_.eq(b_.binary(Op::mod, thread, b_.i32(group)), b_.i32(0));
  update.args.push_back(value);
  const std::uint32_t location = std::exchange(b_.location, update.location);
  b_.when(b_.bit_and(is_first, changes), [&] { b_.emit(update); });
  b_.location = location;
  return group;
}

int Totals::commit() {
  const Value thread = b_.emit({.op = Op::thread_index, .type = Scalar::i32});
  int fewest = block_size_;
  for (const auto& entry : totals_) fewest = std::min(fewest, commit(entry.second, thread));
  return fewest;
}

}  // namespace ly::passes
