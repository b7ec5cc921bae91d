#include "passes/cpu/schedule/queuer.h"

#include <utility>

namespace ly::passes {

using namespace ir;

void Queuer::in_parts(Value begin, Value end, std::int64_t length,
                      const std::function<void(Value, Value)>& emit) {
  const Scalar type = b.type(begin).scalar;
  const Scalar distance = integer_type(bit_width(type), false);
  const Value first = b.open({type})[0];
  const Value count = b.min(b.cast(distance, b.sub(end, first)), b.integer(distance, length));
  emit(first, b.add(first, b.cast(type, count)));
  b.for_({begin, end, b.integer(type, length)}, b.close({b.boolean(true)}));
}

void Queuer::in_lanes(Value index, Value begin, Value end, int lanes,
                      const std::function<void()>& emit) {
  bind(index, b.open({b.type(begin)})[0]);
  const bool outer = std::exchange(has_lanes_, true);
  emit();
  has_lanes_ = outer;
  Inst loop{.op = Op::lanes, .imm = lanes, .args = {begin, end, b.boolean(true)}};
  loop.regions.push_back(b.close());
  b.emit(std::move(loop));
}

}  // namespace ly::passes
