#include "passes/grid/bins.h"

#include <algorithm>

#include "ir/shared_array.h"
#include "ir/views.h"
#include "passes/grid/iteration_space.h"
#include "support/format.h"

namespace ly::passes {

using namespace ir;

namespace {

/// Of all copies together. More would leave room for fewer blocks.
constexpr std::int64_t kMostBins = 1024;

bool may_be_copied(const Array& array) {
  const auto is_known = [](const Axis& axis) { return axis.extent.is_known(); };
  return byte_size(array.element) == 4 && array.role == Role::data && array.level < 0 &&
         array.checked && !array.shared && !array.axes.empty() &&
         std::ranges::all_of(array.axes, is_known);
}

}  // namespace

Bins::Bins(const analysis::LoopSummary& loop, const analysis::LockstepPlan& plan,
           const GridTarget& target, Builder& builder, int block_size)
    : b_(builder), block_size_(block_size) {
  const Kernel& k = loop.facts.kernel;
  if (target.reductions != ReductionScope::block || is_short(k, k[loop.loop].args)) return;
  std::map<std::int64_t, bool> only_added;
  for (const analysis::Site& site : loop.accesses) {
    const Inst& access = k[site.value];
    const auto contention = plan.contention.find(site.value);
    only_added.try_emplace(access.imm, true).first->second &=
        contention != plan.contention.end() &&
        contention->second == analysis::Contention::scatter && access.combine == Combine::add &&
        may_regroup(access, access.combine);
  }
  std::int64_t room = kMostBins;
  for (const auto& [number, is_added] : only_added) {
    const Array& array = k.arrays[static_cast<std::size_t>(number)];
    if (!is_added || !may_be_copied(array) || array.size() > room) continue;
    room -= array.size();
    std::vector<std::int64_t> shape;
    for (const Axis& axis : array.axes) shape.push_back(axis.extent.value);
    // It has the same name and indices, so one that strays is reported as before.
    copies_[number] = add_shared_array(b_.kernel(), array.name, array.element, shape);
    Array& copy = b_.kernel().arrays.back();
    copy.checked = true;
    copy.element_axes = array.element_axes;
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
      copy.axes[axis].first = array.axes[axis].first;
  }
}

std::vector<std::string> Bins::notes() const {
  std::vector<std::string> lines;
  for (const auto& entry : copies_) {
    lines.push_back(strf("{} is added to through a copy in shared memory",
                         b_.kernel().arrays[static_cast<std::size_t>(entry.first)].name));
  }
  return lines;
}

void Bins::for_bins(std::int64_t array, const std::function<void(const Values&)>& visit) {
  Values bounds;
  for (const Axis& axis : b_.kernel().arrays[static_cast<std::size_t>(array)].axes) {
    bounds.insert(bounds.end(), {b_.i32(axis.first), b_.i32(axis.first + axis.extent.value)});
  }
  IterationSpace bins(b_, bounds, std::vector<std::int64_t>(bounds.size() / 2, 1));
  bins.stride(b_.emit({.op = Op::thread_index, .type = Scalar::i32}), b_.i32(block_size_),
              [&](Value number) { visit(bins.indices(number)); });
}

void Bins::clear() {
  for (const auto& [array, copy] : copies_) {
    const Value zero = b_.integer(b_.kernel().arrays[static_cast<std::size_t>(copy)].element, 0);
    for_bins(array, [&, to = copy](const Values& indices) {
      Inst store{.op = Op::store, .in_bounds = UINT16_MAX, .imm = to, .args = indices};
      store.args.push_back(zero);
      b_.emit(std::move(store));
    });
  }
  if (!empty()) b_.emit({.op = Op::barrier});
}

void Bins::commit() {
  if (!empty()) b_.emit({.op = Op::barrier});
  for (const auto& [array, copy] : copies_) {
    const Type type = b_.kernel().arrays[static_cast<std::size_t>(copy)].element;
    for_bins(array, [&, to = array, from = copy](const Values& indices) {
      Inst access{
          .op = Op::load, .type = type, .in_bounds = UINT16_MAX, .imm = from, .args = indices};
      const Value sum = b_.emit(access);
      access.op = Op::atomic;
      access.combine = Combine::add;
      access.imm = to;
      access.args.push_back(sum);
      b_.when(b_.ne(sum, b_.integer(type, 0)), [&] { b_.emit(access); });
    });
  }
}

bool Bins::redirect(Inst& update) const {
  const auto copy = copies_.find(update.imm);
  if (copy != copies_.end()) update.imm = copy->second;
  return copy != copies_.end();
}

}  // namespace ly::passes
