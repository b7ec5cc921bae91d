#include "passes/emit/accumulators.h"

#include <utility>

#include "ir/views.h"

namespace ly::passes {

using namespace ir;

Inst without_amount(const Inst& atomic) {
  return {.op = Op::atomic,
          .type = atomic.type,
          .flags = atomic.flags,
          .combine = atomic.combine,
          .in_bounds = atomic.in_bounds,
          .location = atomic.location,
          .imm = atomic.imm,
          .args = to_values(ElementAccess{atomic}.indices())};
}

Value start_accumulator(Builder& b, const Inst& atomic) {
  const Value total = b.variable(atomic.type);
  b.set(total, b.constant(atomic.type, identity_of(atomic.combine, atomic.type.scalar)));
  return total;
}

// Floats are compared as bits, since the identity of their sum is -0.
Value has_changed(Builder& b, Value total, Combine combine) {
  const Scalar type = b.type(total).scalar;
  const Scalar bits = is_float(type) ? integer_type(bit_width(type), false) : type;
  return b.ne(b.bitcast(bits, total), b.constant(bits, identity_of(combine, type)));
}

Accumulators::Key Accumulators::key_of(const Inst& atomic) {
  return {atomic.imm, atomic.combine, to_values(ElementAccess{atomic}.indices())};
}

void Accumulators::add(Builder& b, const Inst& atomic, Inst update) {
  const auto [entry, is_new] = entries_.try_emplace(key_of(atomic));
  if (is_new) entry->second = {std::move(update), start_accumulator(b, atomic)};
  entry->second.update.in_bounds &= atomic.in_bounds;
}

Value Accumulators::find(const Inst& atomic) const {
  const auto entry = entries_.find(key_of(atomic));
  return entry == entries_.end() ? Value{} : entry->second.total;
}

void Accumulators::flush(Builder& b) {
  const std::uint32_t location = b.location;
  for (auto& keyed : std::exchange(entries_, {})) {
    Entry& entry = keyed.second;
    b.location = entry.update.location;
    const Value total = entry.update.args.emplace_back(b.get(entry.total));
    b.when(has_changed(b, total, entry.update.combine), [&] { b.emit(entry.update); });
  }
  b.location = location;
}

}  // namespace ly::passes
