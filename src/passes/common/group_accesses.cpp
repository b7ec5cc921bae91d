#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "analysis/effects.h"
#include "ir/views.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

constexpr std::size_t kLongestGroup = 16;
/// A CPU moves longer records in a loop, whose code does not grow with the lanes.
constexpr std::size_t kLeastRolledRun = 48;
constexpr std::size_t kLongestRolledGroup = 128;

/// Joins the accesses of one block. Reads join the first of their group, and writes the last.
class Grouper {
 public:
  Grouper(Kernel& kernel, const analysis::EffectTable& effects, bool joins_updates)
      : k_(kernel), effects_(effects), joins_updates_(joins_updates) {}

  void run(Block& block) {
    for (const Value v : block.body) {
      Inst& inst = k_[v];
      const bool is_plain_update = joins_updates_ && inst.op == Op::modify &&
                                   (inst.flags & Plain) != 0 && inst.results.empty();
      if (inst.op == Op::read || inst.op == Op::write || is_plain_update) {
        if (k_.array_of(inst).alias_group < 0) add(v, inst);
      } else if (is_array_access(inst)) {
        close(inst.imm);
      } else if (meets_threads(inst)) {
        close_all();
      } else if (inst.op == Op::call || !inst.regions.empty()) {
        close_around(inst);
      }
      if (inst.op == Op::in_order) continue;
      for (Block& region : inst.regions) Grouper(k_, effects_, joins_updates_).run(region);
    }
    close_all();
    std::erase_if(block.body, [&](Value v) { return joined_.contains(v); });
  }

 private:
  using Run = std::map<std::int64_t, Value>;  // By displacement.

  /// The accesses to one array that may still move: reads at any offsets, or writes at one.
  struct Open {
    bool writes = false;
    Combine combine = Combine::none;
    std::map<Value, Run> by_offset;
  };

  void add(Value v, const Inst& access) {
    const bool writes = access.op != Op::read;
    const Value offset = OffsetAccess{access}.offset();
    const std::int64_t displacement = k_.integer(OffsetAccess{access}.displacement()).value_or(0);
    const Open& before = open_[access.imm];
    const auto run = before.by_offset.find(offset);
    const bool extends = run != before.by_offset.end() && !run->second.contains(displacement);
    if (before.writes != writes || before.combine != access.combine || (writes && !extends))
      close(access.imm);
    Open& open = open_[access.imm];
    open.writes = writes;
    open.combine = access.combine;
    open.by_offset[offset].emplace(displacement, v);
    order_[v] = order_.size();
  }

  bool meets_threads(const Inst& inst) const {
    bool meets = has(inst.op, Convergent);
    for (const Block& region : inst.regions) {
      walk(k_, region, [&](Value, const Inst& inner) { meets |= has(inner.op, Convergent); });
    }
    return meets;
  }

  void close_all() {
    while (!open_.empty()) close(open_.begin()->first);
  }

  void close_around(const Inst& construct) {
    analysis::Effects inside;
    if (construct.op == Op::call) inside = effects_.of_callee(construct);
    for (const Block& region : construct.regions) inside.merge(effects_.of(region));
    for (const std::int64_t array : inside.writes) close(array);
    for (const std::int64_t array : inside.reads) {
      if (open_[array].writes) close(array);
    }
  }

  void close(std::int64_t array) {
    const auto found = open_.find(array);
    if (found == open_.end()) return;
    // An update of more than one element would overlap the next lane's.
    const Array& elements = k_.arrays[static_cast<std::size_t>(array)];
    std::size_t longest = 1;
    for (const Axis& axis : std::span(elements.axes).last(elements.element_axes)) {
      longest *= static_cast<std::size_t>(axis.extent.value);
    }
    if (found->second.combine == Combine::none || longest > kLongestGroup) longest = kLongestGroup;
    for (const auto& [offset, run] : found->second.by_offset) {
      const bool is_rolled =
          joins_updates_ && found->second.combine == Combine::none && run.size() >= kLeastRolledRun;
      const std::size_t most = is_rolled ? kLongestRolledGroup : longest;
      Values group;
      std::int64_t next = 0;
      for (const auto& [displacement, v] : run) {
        if (displacement != next || group.size() == most) join(std::exchange(group, {}));
        group.push_back(v);
        next = displacement + 1;
      }
      join(group);
    }
    open_.erase(found);
  }

  void join(const Values& group) {
    if (group.size() < 2) return;
    const auto order = [&](Value v) { return order_.at(v); };
    const bool writes = k_[group[0]].op != Op::read;
    const Value host =
        writes ? std::ranges::max(group, {}, order) : std::ranges::min(group, {}, order);
    const OffsetAccess lowest{k_[group[0]]};
    Values args = {lowest.offset(), lowest.displacement()};
    Values results;
    for (const Value v : group) {
      if (writes) {
        args.push_back(OffsetAccess{k_[v]}.values()[0]);
      } else {
        k_[k_[v].results[0]].imm = std::ssize(results);
        results.push_back(k_[v].results[0]);
      }
      if (v != host) joined_.insert(v);
    }
    k_[host].args = std::move(args);
    k_[host].results = std::move(results);
  }

  Kernel& k_;
  const analysis::EffectTable& effects_;
  bool joins_updates_;
  std::map<std::int64_t, Open> open_;
  std::map<Value, std::size_t> order_;
  std::set<Value> joined_;
};

}  // namespace

void group_accesses(Kernel& kernel) {
  const analysis::EffectTable effects(kernel);
  walk(kernel, kernel.body, [&](Value, Inst& inst) {
    if (inst.op != Op::lanes && inst.op != Op::grid) return;
    Grouper(kernel, effects, /*joins_updates=*/inst.op == Op::lanes).run(inst.body());
  });
}

}  // namespace ly::passes
