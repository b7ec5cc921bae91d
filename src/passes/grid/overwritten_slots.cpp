#include <algorithm>
#include <map>
#include <optional>

#include "analysis/effects.h"
#include "ir/views.h"
#include "passes/grid/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

bool is_extent(const Kernel& kernel, Value v, const Quantity& extent) {
  return extent.is_known() ? kernel.is_integer(v, extent.value)
                           : kernel[v].op == Op::arg && kernel[v].imm == extent.slot;
}

/// If each index of a store is a constant, or an index of the loop that goes over the whole axis:
/// the constants, with -1 for the others.
std::optional<std::vector<std::int64_t>> slice_of(const Kernel& kernel, const Inst& loop,
                                                  const Inst& store) {
  Values unused = loop.body().params;
  std::vector<std::int64_t> slice;
  for (const Axis& axis : kernel.array_of(store).axes) {
    const Value index = ElementAccess{store}.index(slice.size());
    if (const auto constant = kernel.integer(index)) {
      if (!axis.extent.is_known() || *constant < 0 || *constant >= axis.extent.value) return {};
      slice.push_back(*constant);
      continue;
    }
    if (std::erase(unused, index) == 0) return {};
    const auto own = static_cast<std::size_t>(kernel[index].imm);
    if (!kernel.is_integer(CountedLoop{loop}.begin(own), axis.first) ||
        !is_extent(kernel, CountedLoop{loop}.end(own), axis.extent)) {
      return {};
    }
    slice.push_back(-1);
  }
  return unused.empty() ? std::optional(slice) : std::nullopt;  // Another axis may be empty.
}

bool covers(const Array& array, const std::set<std::vector<std::int64_t>>& slices) {
  std::int64_t needed = 1;
  for (std::size_t axis = 0; axis < array.axes.size(); ++axis) {
    const auto is_whole = [&](const auto& slice) { return slice[axis] < 0; };
    if (std::ranges::all_of(slices, is_whole)) continue;
    if (std::ranges::any_of(slices, is_whole)) return false;
    needed *= array.axes[axis].extent.value;
  }
  return std::ssize(slices) == needed;
}

}  // namespace

std::set<int> overwritten_slots(const Kernel& kernel) {
  const analysis::Effects effects = analysis::EffectTable(kernel).of(kernel.body);
  std::set<int> slots;
  if (effects.fails || !kernel.levels.empty()) return slots;  // The launch may end early.
  for (const Value v : kernel.body.body) {
    const Inst& loop = kernel[v];
    if (loop.op != Op::parallel) continue;
    std::map<std::int64_t, std::set<std::vector<std::int64_t>>> slices;
    for (const Value inner : loop.body().body) {
      const Inst& store = kernel[inner];
      if (store.op != Op::store || effects.reads.contains(store.imm)) continue;
      if (const auto slice = slice_of(kernel, loop, store)) slices[store.imm].insert(*slice);
    }
    for (const auto& [number, stored] : slices) {
      const Array& array = kernel.arrays[static_cast<std::size_t>(number)];
      const bool is_argument = !array.padded && !array.shared && array.slot != kScratchSlot;
      if (is_argument && array.alias_group < 0 && covers(array, stored)) slots.insert(array.slot);
    }
  }
  return slots;
}

}  // namespace ly::passes
