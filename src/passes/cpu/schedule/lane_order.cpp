#include "passes/cpu/schedule/lane_order.h"

#include <algorithm>
#include <utility>

namespace ly::passes {

using namespace ir;

void LaneOrderer::in_order(const std::function<void()>& emit) {
  b.open();
  emit();
  Inst region{.op = Op::in_order};
  region.regions.push_back(b.close());
  b.emit(std::move(region));
}

void LaneOrderer::rewrite_in_lanes(const Block& body, const analysis::LockstepPlan& plan) {
  const auto position = [&](Value v) { return facts_.positions[v].last; };
  for (const Values& key : plan.keys) {
    keys_.emplace(position(std::ranges::max(key, {}, position)), &key);
  }
  for (const Value effect : plan.deferred) {
    Deferred& entry = deferred_[position(effect)] = {effect, b.variable(Scalar::u1), {}};
    b.set(entry.is_due, b.boolean(false));
    for (const Value arg : old[effect].args) entry.operands.push_back(b.variable(old.type(arg)));
  }
  rewrite_body(body);
  commit_deferred();
}

bool LaneOrderer::defer(Value effect) {
  const auto found = deferred_.find(facts_.positions[effect].last);
  if (found == deferred_.end() || found->second.effect != effect) return false;
  const Deferred& entry = found->second;
  b.set(entry.is_due, b.boolean(true));
  for (std::size_t i = 0; i < entry.operands.size(); ++i) {
    b.set(entry.operands[i], map(old[effect].args[i]));
  }
  return true;
}

void LaneOrderer::commit_deferred() {
  if (deferred_.empty()) return;
  in_order([&] {
    for (const auto& [position, entry] : deferred_) {
      const Inst& source = old[entry.effect];
      Inst effect{.op = source.op,
                  .type = source.type,
                  .flags = source.flags,
                  .combine = source.combine,
                  .in_bounds = source.in_bounds,
                  .imm = source.imm};
      for (const Value operand : entry.operands) effect.args.push_back(b.get(operand));
      effect = commit(entry.effect, std::move(effect));
      b.location = source.location;
      b.when(b.get(entry.is_due), [&] { b.emit(effect); });
    }
  });
  deferred_.clear();
}

// Emits the rest of a block, wrapping all that follows a key in an `exclusive`.
Values LaneOrderer::emit_rest(const Block& block, std::span<const Value> rest) {
  for (; !rest.empty(); rest = rest.subspan(1)) {
    const auto due = keys_.begin();
    if (due == keys_.end() || due->first >= facts_.positions[rest[0]].first) {
      visit(rest[0]);
      continue;
    }
    constexpr std::int64_t kMixer = 0x2F0B4C47;
    Value key = b.i32(0);
    for (const Value index : *due->second) {
      key = b.add(b.mul(key, b.i32(kMixer)), b.cast(Scalar::i32, map(index)));
    }
    keys_.erase(due);
    b.open();
    const Values yields = emit_rest(block, rest);
    Inst region{.op = Op::exclusive, .args = {key}};
    region.regions.push_back(b.close(yields));
    return b.emit(std::move(region), b.types(yields));
  }
  if (const std::vector<Inst> batch = std::exchange(scatters_.back(), {}); !batch.empty()) {
    in_order([&] {
      for (const Inst& update : batch) {
        b.location = update.location;
        b.emit(update);
      }
    });
  }
  return map(block.yields);
}

Values LaneOrderer::rewrite_body(const Block& block) {
  scatters_.emplace_back();
  Values yields = emit_rest(block, block.body);
  scatters_.pop_back();
  return yields;
}

}  // namespace ly::passes
