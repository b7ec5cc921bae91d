#include "passes/emit/queue.h"

#include <utility>

namespace ly::passes {

using namespace ir;

namespace {

/// Whole vectors are written and read, also at the last row.
constexpr std::int64_t kSpareRows = 64;

// A column is made of 32-bit words, which processors can permute.

Value to_words(Builder& b, Value v) {
  const Scalar type = b.type(v).scalar;
  if (bit_width(type) >= 32) return v;
  return b.cast(Scalar::i32, type == Scalar::f16 ? b.bitcast(Scalar::i16, v) : v);
}

Value from_words(Builder& b, Scalar type, Value v) {
  return type == Scalar::f16 ? b.bitcast(type, b.cast(Scalar::i16, v)) : b.cast(type, v);
}

}  // namespace

Queue::Queue(Builder& b, std::vector<Type> types, std::int64_t capacity)
    : b_(b), types_(std::move(types)), length_(b.variable(Scalar::i32)) {
  for (const Type type : types_) {
    columns_.push_back(
        b.variable(bit_width(type.scalar) >= 32 ? type : Scalar::i32, capacity + kSpareRows));
  }
  b.set(length_, b.i32(0));
}

void Queue::add(Value condition, const Values& row) {
  if (b_.kernel().is_integer(condition, 0)) return;
  Inst inst{.op = Op::enqueue, .args = {condition, length_}};
  for (std::size_t k = 0; k < row.size(); ++k) {
    inst.args.insert(inst.args.end(), {columns_[k], to_words(b_, row[k])});
  }
  b_.emit(std::move(inst));
}

void Queue::take_all(int lanes, const std::function<void(const Values&)>& emit) {
  const Value count = length();
  b_.set(length_, b_.i32(0));
  const Value number = b_.open({Scalar::i32})[0];
  Values row;
  for (std::size_t k = 0; k < columns_.size(); ++k) {
    row.push_back(from_words(b_, types_[k].scalar, b_.get(columns_[k], number)));
  }
  emit(row);
  if (lanes == 1) {
    b_.for_({b_.i32(0), count, b_.i32(1)}, b_.close({b_.boolean(true)}));
    return;
  }
  Inst loop{.op = Op::lanes, .imm = lanes, .args = {b_.i32(0), count, b_.boolean(true)}};
  loop.regions.push_back(b_.close());
  b_.emit(std::move(loop));
}

}  // namespace ly::passes
