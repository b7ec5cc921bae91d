#pragma once

// `ti.assume_in_range`, as ordinary IR that equals its value whether or not the hint is true:
// `select(c == value, c, value)`, where `c` is the value clamped. No pass need know of it.

#include <optional>

#include "ir/builder.h"
#include "ir/views.h"

namespace ly::ir {

/// That `value` is expected from `begin` up to `end`.
struct RangeHint {
  Value value;
  Value begin;
  Value end;
};

inline Value emit_hint(Builder& b, const RangeHint& hint) {
  const Value clamped = b.min(b.max(hint.value, hint.begin), hint.end);
  return b.select(b.eq(clamped, hint.value), clamped, hint.value);
}

inline std::optional<RangeHint> hint_of(const Kernel& kernel, Value v) {
  const Inst& choice = kernel[v];
  if (choice.op != Op::select || !is_integer(choice.type.scalar)) return std::nullopt;
  const auto other_operand = [&](Value result, Op op, Value known) {
    return kernel[result].op == op ? Binary{kernel[result]}.other(known) : Value{};
  };
  const Value clamped = Select{choice}.if_true();
  const Value value = Select{choice}.if_false();
  if (other_operand(Select{choice}.condition(), Op::eq, value) != clamped) return std::nullopt;
  for (const Value raised : kernel[clamped].args) {
    const RangeHint hint{value, other_operand(raised, Op::max, value),
                         other_operand(clamped, Op::min, raised)};
    if (hint.begin && hint.end) return hint;
  }
  return std::nullopt;
}

}  // namespace ly::ir
