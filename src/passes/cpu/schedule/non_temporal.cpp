#include "passes/cpu/schedule/non_temporal.h"

#include <algorithm>
#include <map>

#include "passes/emit/axis_offset.h"

namespace ly::passes {

using namespace ir;
using analysis::Site;

namespace {

/// Wider elements are stored a lane at a time.
constexpr std::int64_t kMostComponents = 4;

}  // namespace

NonTemporalStores::NonTemporalStores(analysis::LoopSummary& loop, std::size_t axis,
                                     const analysis::Effects& task, const MachineModel& machine)
    : loop_(loop), machine_(machine), index_(loop.indices[axis]) {
  const Kernel& k = loop_.facts.kernel;
  std::map<std::int64_t, std::vector<const Site*>> by_array;
  for (const Site& site : loop_.accesses) by_array[k[site.value].imm].push_back(&site);
  for (const auto& [array, sites] : by_array) {
    if (loop_.facts.effects.overlaps(task.reads, array) ||
        !std::ranges::all_of(sites, [&](const Site* site) { return fills(*site); })) {
      continue;
    }
    for (const Site* site : sites) stores_.insert(site->value);
  }
}

bool NonTemporalStores::fills(const Site& site) {
  const Inst& access = loop_.facts.kernel[site.value];
  const Array& array = loop_.facts.kernel.array_of(access);
  const auto stride = loop_.stride_of(site, index_);
  const auto is_untiled = [](const Axis& axis) { return axis.digits.size() == 1; };
  return access.op == Op::store && array.level < 0 && !site.in_inner_loop && stride &&
         *stride >= 1 && *stride <= kMostComponents &&
         std::ranges::all_of(array.axes, is_untiled) && site.is_affine();
}

bool NonTemporalStores::may_pay() const {
  if (stores_.empty() || machine_.cache_bytes == 0) return false;
  const Kernel& k = loop_.facts.kernel;
  std::set<std::int64_t> seen;
  std::int64_t held = 0;
  for (const Site& site : loop_.accesses) {
    const Array& array = k.array_of(k[site.value]);
    const auto is_known = [](const Axis& axis) { return axis.extent.is_known(); };
    if (!std::ranges::all_of(array.axes, is_known)) return true;
    if (seen.insert(k[site.value].imm).second) held += array.size() * byte_size(array.element);
    if (held > limit()) return true;
  }
  return false;
}

Value NonTemporalStores::outgrow_caches(Builder& b, Value iterations) {
  const Kernel& k = loop_.facts.kernel;
  std::map<std::int64_t, std::int64_t> strides;
  for (const Site& site : loop_.accesses) {
    std::int64_t& longest = strides[k[site.value].imm];
    const double stride = loop_.stride_of(site, index_).value_or(1);
    longest =
        std::max(longest, static_cast<std::int64_t>(std::min<double>(stride, machine_.line_bytes)));
  }
  Value moved = b.i64(0);

  for (const auto& [number, stride] : strides) {
    const Array& array = k.arrays[static_cast<std::size_t>(number)];
    Value bytes = b.i64(byte_size(array.element));
    const Value reached = b.mul(iterations, b.mul(bytes, b.i64(stride)));
    for (const Axis& axis : array.axes) bytes = b.mul(bytes, b.quantity(Scalar::i64, axis.extent));
    moved = b.add(moved, b.min(reached, bytes));
  }
  return b.lt(b.i64(limit()), moved);
}

Value NonTemporalStores::iterations_before_line(Builder& b, const MapValue& map) {
  const Kernel& k = loop_.facts.kernel;
  const auto is_outside = [&](const auto& entry) { return loop_.is_index(entry.first); };
  for (const Site& site : loop_.accesses) {
    const Array& array = k.array_of(k[site.value]);
    const auto is_known_at_start = [&](const std::optional<analysis::IndexForm>& form) {
      return form && std::ranges::all_of(form->strides, is_outside);
    };
    if (!covers(site.value) || !std::ranges::all_of(site.forms, is_known_at_start)) continue;
    Value offset = b.i64(array.offset);
    for (std::size_t axis = 0; axis < array.axes.size(); ++axis) {
      const Value index = value_of(b, loop_.facts.indices.polynomial(site.indices[axis]), map);
      offset = b.add(offset, offset_along(b, array.axes[axis], index));
    }
    const Value size = b.i64(byte_size(array.element));
    const Value address = b.add(b.arg(Scalar::i64, array.slot), b.mul(offset, size));
    const Value gap = b.bit_and(b.unary(Op::neg, address), b.i64(machine_.line_bytes - 1));
    const auto stride = static_cast<std::int64_t>(loop_.stride_of(site, index_).value_or(1));
    return b.binary(Op::floor_div, gap, b.mul(size, b.i64(stride)));
  }
  return b.i64(0);
}

}  // namespace ly::passes
