#include "passes/cpu/schedule/row.h"

namespace ly::passes {

using namespace ir;

namespace {

/// Counting would cost as much as a body of this size, such as a histogram's.
constexpr std::int64_t kTinyBody = 5;
constexpr int kUnrolledPasses = 8;
/// Up to this size a body gets a scalar copy for when its tests fail. Vector code with one lane
/// active serves the rest, and is several times slower.
constexpr std::int64_t kLargestWithScalarCopy = 64;

class RowEmitter {
 public:
  RowEmitter(Builder& b, const Row& row, const EmitIteration& emit_iteration)
      : b_(b), row_(row), emit_iteration_(emit_iteration), type_(b.type(row.begin).scalar) {}

  void run() {
    if (row_.lanes == 1) {
      emit_scalar(row_.body_size <= kTinyBody ? emit_unrolled() : row_.begin, row_.end);
    } else if (row_.head || row_.group_is_together) {
      emit_stretches();
    } else {
      emit_stretch(row_.begin, row_.end, row_.together);
    }
  }

 private:
  Value length_from(Value begin) {
    return b_.sub(b_.cast(Scalar::i64, b_.max(row_.end, begin)), b_.cast(Scalar::i64, begin));
  }

  /// At most `count`, an i64, iterations on from `begin`.
  Value advanced(Value begin, Value count) {
    return b_.add(begin, b_.cast(type_, b_.min(count, length_from(begin))));
  }

  void emit_scalar(Value begin, Value end, int passes = 1) {
    const Value first = b_.open({type_})[0];
    for (int pass = 0; pass < passes; ++pass) {
      emit_iteration_(b_.add(first, b_.integer(type_, pass)), false);
    }
    b_.for_({begin, end, b_.integer(type_, passes)}, b_.close({b_.boolean(true)}));
  }

  /// Returns the first index that is left.
  Value emit_unrolled() {
    const Value whole = b_.bit_and(length_from(row_.begin), b_.i64(-kUnrolledPasses));
    const Value split = advanced(row_.begin, whole);
    emit_scalar(row_.begin, split, kUnrolledPasses);
    return split;
  }

  void emit_lanes(Value begin, Value end, Value together) {
    emit_iteration_(b_.open({type_})[0], true);
    Inst loop{.op = Op::lanes, .imm = row_.lanes, .args = {begin, end, together}};
    if (row_.streams) loop.args.push_back(row_.streams);
    loop.regions.push_back(b_.close());
    b_.emit(std::move(loop));
  }

  void emit_stretch(Value begin, Value end, Value together) {
    if (b_.kernel().is_integer(together, 1) || row_.body_size > kLargestWithScalarCopy) {
      return emit_lanes(begin, end, together);
    }
    b_.when(b_.bit_not(together), [&] { emit_scalar(begin, end); }, Unlikely);
    emit_lanes(begin, b_.select(together, end, begin), b_.boolean(true));
  }

  /// The whole row, unless it must start on a cache line or go a group at a time.
  Value end_of_stretch(Value begin, Value wanted) {
    if (!row_.group_is_together) return wanted;
    return b_.select(row_.together, wanted, advanced(begin, b_.i64(row_.lanes)));
  }

  void emit_stretches() {
    Value first_end = row_.end;
    if (row_.head) {
      const Value splits = b_.bit_and(row_.streams, b_.ne(row_.head, b_.i64(0)));
      first_end = b_.select(splits, advanced(row_.begin, row_.head), row_.end);
    }
    const Values first = {row_.begin, end_of_stretch(row_.begin, first_end)};
    const Values stretch = b_.open(b_.types(first));
    Value together = row_.together;
    if (row_.group_is_together) {
      together = b_.if_(
          b_.bit_not(together), [&] { return Values{row_.group_is_together(stretch[0])}; },
          [&] { return Values{together}; }, Unlikely)[0];
    }
    emit_stretch(stretch[0], stretch[1], together);
    const Value next = stretch[1];
    b_.while_(first, b_.close({b_.lt(next, row_.end), next, end_of_stretch(next, row_.end)}));
  }

  Builder& b_;
  const Row& row_;
  const EmitIteration& emit_iteration_;
  Scalar type_;
};

}  // namespace

void emit_row(Builder& b, const Row& row, const EmitIteration& emit_iteration) {
  RowEmitter(b, row, emit_iteration).run();
}

}  // namespace ly::passes
