#include "frontend/compound_update.h"

#include <algorithm>
#include <optional>
#include <set>

#include "ir/views.h"

namespace ly::frontend {
namespace {

using ir::Op;
using ir::Value;

/// `entry = entry op operand`, or with no operand an entry that stays as it is.
struct Step {
  Binary op = Binary::add;
  Value operand;
};

class Separator {
 public:
  Separator(const ir::Kernel& kernel, const std::vector<MemberUpdate>& members, std::size_t start)
      : k_(kernel) {
    for (const MemberUpdate& member : members) {
      tainted_.insert(member.before.entries.begin(), member.before.entries.end());
    }
    for (Value v{static_cast<std::uint32_t>(start)}; v.id < k_.insts.size(); ++v.id) {
      const ir::Inst& inst = k_[v];
      // What comes through a variable or a construct is not followed.
      const bool is_followed = has(inst.op, ir::Pure | ir::Floating) || inst.op == Op::load;
      const auto is_tainted = [&](Value arg) { return tainted_.contains(arg); };
      if (!is_followed || std::ranges::any_of(inst.args, is_tainted)) tainted_.insert(v);
    }
  }

  std::optional<Step> step(Value before, Value after) const {
    if (after == before) return Step{};
    const ir::Inst& inst = k_[after];
    if (inst.op != Op::add && inst.op != Op::sub && inst.op != Op::mul) return std::nullopt;
    const Value operand = ir::Binary{inst}.other(before);
    if (!operand || tainted_.contains(operand)) return std::nullopt;
    if (inst.op != Op::sub) return Step{inst.op == Op::add ? Binary::add : Binary::mul, operand};
    if (ir::Binary{inst}.lhs() != before) return std::nullopt;
    return Step{Binary::sub, operand};
  }

 private:
  const ir::Kernel& k_;
  std::set<Value> tainted_;  // What may depend on the old value of any member.
};

/// A step for each entry of each member, if there are such.
std::optional<std::vector<Step>> separate(const Separator& separator,
                                          const std::vector<MemberUpdate>& members) {
  std::vector<Step> steps;
  for (const auto& [place, before, after] : members) {
    if (after.shape != before.shape) return std::nullopt;
    for (int k = 0; k < before.shape.size(); ++k) {
      const std::optional<Step> step = separator.step(before[k], after[k]);
      if (!step) return std::nullopt;
      steps.push_back(*step);
    }
  }
  return steps;
}

}  // namespace

void update_members(Emitter& e, const std::vector<MemberUpdate>& members, std::size_t start) {
  const auto is_shared = [&](const MemberUpdate& member) { return !is_private(e, member.place); };
  const auto steps = std::ranges::any_of(members, is_shared)
                         ? separate(Separator(e.kernel(), members, start), members)
                         : std::nullopt;
  if (!steps) {
    for (const MemberUpdate& member : members) finish_update(e, member.place, member.after);
    return;
  }
  auto step = steps->begin();
  for (const MemberUpdate& member : members) {
    for (const Position position : Selection::all(e, member.before.shape).positions) {
      const auto [op, operand] = *step++;
      if (!operand) continue;
      const Place entry = narrow(e, member.place, {.shape = {}, .positions = {position}});
      atomic(e, op, entry, Tensor::scalar(member.before.type, operand));
    }
  }
}

}  // namespace ly::frontend
