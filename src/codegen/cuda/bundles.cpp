#include "codegen/cuda/bundles.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "ir/colliding.h"
#include "ir/views.h"

namespace ly::codegen {
namespace {

using namespace ir;

constexpr std::int64_t kWidestBundle = 4;

bool is_addition(const Kernel& kernel, const Inst& inst) {
  return inst.op == Op::modify && inst.combine == Combine::add && inst.results.empty() &&
         (inst.flags & Plain) == 0 && !kernel.array_of(inst).shared &&
         byte_size(kernel.array_of(inst).element) == 4 && OffsetAccess{inst}.count() == 1;
}

}  // namespace

Bundles::Bundles(const Kernel& kernel) : k_(kernel) { search(kernel.body, /*is_rare=*/false); }

const Bundle* Bundles::ending_at(const Inst& inst) const {
  const auto found = by_last_.find(&inst);
  return found != by_last_.end() ? &found->second : nullptr;
}

void Bundles::search(const Block& block, bool is_rare) {
  Bundle open;
  std::map<Value, const Inst*> leaders;
  const auto close = [&] {
    if (open.members.empty()) return;
    const Inst* last = open.members.back().update;
    std::ranges::sort(open.members, {}, &Bundle::Member::position);
    by_last_[last] = std::exchange(open, {});
  };
  for (const Value v : block.body) {
    const Inst& inst = k_[v];
    if (!is_addition(k_, inst)) {
      if (!ir::has(inst.op, Pure)) close();
      for (const Block& region : inst.regions) {
        const bool is_unlikely = inst.op == Op::if_ && (inst.flags & Unlikely) != 0;
        search(region, is_rare || (is_unlikely && &region == &If{inst}.then()));
      }
      continue;
    }
    const Array& array = k_.array_of(inst);
    const Value offset = OffsetAccess{inst}.offset();
    const std::int64_t position =
        array.offset + k_.integer(OffsetAccess{inst}.displacement()).value_or(0);
    const auto is_neighbour = [&](const Bundle::Member& member) {
      const Inst& other = *member.update;
      return k_.array_of(other).slot == array.slot && k_.array_of(other).element == array.element &&
             OffsetAccess{other}.offset() == offset && other.flags == inst.flags &&
             member.position != position && std::abs(member.position - position) < kWidestBundle;
    };
    if (!std::ranges::all_of(open.members, is_neighbour)) close();
    if ((inst.flags & Colliding) != 0 && !is_rare) {
      open.leader = leaders.try_emplace(offset, &inst).first->second;
    }
    open.members.push_back({&inst, position});
    members_.insert(&inst);
  }
  close();
}

}  // namespace ly::codegen
