#include "passes/cpu/schedule/private_copies.h"

#include <algorithm>
#include <cmath>

#include "passes/emit/axis_offset.h"
#include "passes/sparse/structure.h"

namespace ly::passes {

using namespace ir;

PrivateCopies::PrivateCopies(const analysis::LoopSummary& loop, const TaskSchedule& schedule,
                             Builder& b, TaskInfo& task) {
  Kernel& out = b.kernel();
  std::map<std::pair<std::int64_t, Combine>, std::size_t> numbers;
  for (const analysis::Site& site : loop.accesses) {
    const auto update = schedule.updates.find(site.value);
    if (update == schedule.updates.end()) continue;
    if (update->second.memory != UpdateSchedule::Memory::privatized) continue;
    const Inst& atomic = loop.facts.kernel[site.value];
    const bool is_pool = out.array_of(atomic).block_stride != 0;
    const auto [entry, is_new] = numbers.try_emplace({atomic.imm, atomic.combine}, targets_.size());
    if (is_new) {
      Array copy = out.array_of(atomic);
      task.scatters.push_back({copy.slot, out.slot_count, copy.element, atomic.combine, 0});
      if (is_pool) {
        const sparse::Structure structure(b);
        task.scatters.back().farthest_end = structure.capacity(structure.pool_of(copy)) *
                                            copy.block_stride * byte_size(copy.element);
      }
      copy.slot = out.slot_count++;
      targets_.push_back({out.add_array(std::move(copy)), site.indices});
    }
    target_of_[site.value] = entry->second;
    task.scatters[entry->second].updates_per_iteration +=
        static_cast<std::int64_t>(std::ceil(std::min(site.repeats, 1e9)));
    Values& fixed = targets_[entry->second].fixed_indices;
    for (std::size_t axis = 0; axis < fixed.size(); ++axis) {
      if (fixed[axis] != site.indices[axis] || !loop.is_invariant(fixed[axis])) fixed[axis] = {};
    }
  }
}

Values PrivateCopies::footprints(Builder& b, const MapValue& map) const {
  Values bytes;
  for (const Target& target : targets_) {
    const Array& array = b.kernel().arrays[static_cast<std::size_t>(target.copy)];
    if (array.block_stride != 0) {
      // A pool that was just emptied will likely fill as far as it had.
      sparse::Structure structure(b);
      const int pool = structure.pool_of(array);
      const Value used =
          b.max(structure.state(pool, pool::kUsed), structure.state(pool, pool::kMostUsed));
      const Value blocks = b.cast(Scalar::i64, b.add(used, b.i32(pool::kFirstBlock)));
      bytes.push_back(b.i64(0));
      bytes.push_back(b.mul(blocks, b.i64(array.block_stride * byte_size(array.element))));
      continue;
    }
    Value low = b.i64(array.offset);
    Value high = low;
    Value has_elements = b.boolean(true);
    for (std::size_t i = 0; i < array.axes.size(); ++i) {
      const Axis& axis = array.axes[i];
      Value first = b.i64(axis.first);
      Value last = b.add(b.quantity(Scalar::i64, axis.extent), b.i64(axis.first - 1));
      has_elements = b.bit_and(has_elements, b.le(first, last));
      if (const Value fixed = target.fixed_indices[i]) {
        // The update may be guarded, and the index then out of range.
        first = last = b.max(b.min(b.cast(Scalar::i64, map(fixed)), last), first);
      }
      const Value from = offset_along(b, axis, first);
      const Value to = offset_along(b, axis, last);
      low = b.add(low, b.min(from, to));
      high = b.add(high, b.max(from, to));
    }
    const Value size = b.i64(byte_size(array.element));
    bytes.push_back(b.mul(low, size));
    bytes.push_back(b.mul(b.select(has_elements, b.add(high, b.i64(1)), low), size));
  }
  return bytes;
}

}  // namespace ly::passes
