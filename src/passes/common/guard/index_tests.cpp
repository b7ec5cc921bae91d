#include "passes/common/guard/index_tests.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "ir/views.h"

namespace ly::passes {

using namespace ir;

IndexTests::IndexTests(const Kernel& kernel, const Inst& access) {
  constexpr std::int64_t kFarthest = 1 << 20;
  for (unsigned open = axes_to_check(kernel, access), k = 0; open >> k != 0; ++k) {
    if ((open >> k & 1U) == 0) continue;
    const Axis& axis = kernel.array_of(access).axes[k];
    Value base = ElementAccess{access}.index(k);
    const Inst& sum = kernel[base];
    std::int64_t shift = sum.op == Op::add ? kernel.integer(Binary{sum}.rhs()).value_or(0) : 0;
    if (shift < -kFarthest || shift > kFarthest) shift = 0;
    if (shift != 0) base = Binary{sum}.lhs();
    IndexTests own;
    own.reaches_[{base, axis.first, axis.extent.value, axis.extent.slot}] = {shift, shift};
    merge(own);
  }
}

bool IndexTests::merge(const IndexTests& other) {
  bool grows = false;
  for (const auto& [subject, reach] : other.reaches_) {
    const auto [entry, is_new] = reaches_.try_emplace(subject, reach);
    const Reach both{std::min(entry->second.low, reach.low),
                     std::max(entry->second.high, reach.high)};
    grows |= std::exchange(entry->second, both) != both || is_new;
  }
  return grows;
}

Values IndexTests::bases() const {
  Values values;
  for (const auto& entry : reaches_) values.push_back(entry.first.base);
  return values;
}

// Counted from the first index that fits and taken as unsigned, one that is too low is too high.
Value IndexTests::any_fails(Builder& b, const MapValue& map) const {
  Value fails = b.boolean(false);
  for (const auto& [subject, reach] : reaches_) {
    const auto add = [&](Value v, std::int64_t n) { return b.add(v, b.integer(b.type(v), n)); };
    Value lowest = add(map(subject.base), reach.low);
    const std::int64_t span = reach.high - reach.low;
    if (subject.first < INT32_MIN || subject.first + subject.extent > INT32_MAX ||
        subject.extent > INT32_MAX) {
      // The highest index may have wrapped in 32 bits, although the sum in 64 is in range.
      if (b.type(lowest) == Scalar::i32) {
        fails = b.bit_or(fails, b.lt(b.i32(INT32_MAX - span), lowest));
      }
      lowest = b.cast(Scalar::i64, lowest);
    }
    const Scalar type = b.type(lowest).scalar;
    const Scalar bits = integer_type(bit_width(type), false);
    Value room = add(b.quantity(type, {subject.extent, subject.extent_slot}), -span);
    if (span != 0) room = b.max(room, b.integer(type, 0));
    fails = b.bit_or(fails, b.le(b.cast(bits, room), b.cast(bits, add(lowest, -subject.first))));
  }
  return fails;
}

}  // namespace ly::passes
