#include "distribute/sums.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

namespace ly::distribute {
namespace {

using ir::Op;
using ir::Value;

/// Whether each value is an operand of something that matters. Checks of overflow do not count.
std::vector<bool> find_used(const Outline& outline, const Flow& flow) {
  ir::Values effects = outline.order;
  std::erase_if(effects, [&](Value v) { return !flow.has_effect(v); });
  const std::vector<bool> is_needed = flow.needed_by(effects);
  std::vector<bool> is_used(flow.size());
  for (Flow::Node node = 0; node < flow.size(); ++node) {
    if (!is_needed[node] || !flow.value_of(node)) continue;
    for (const Flow::Node input : flow.inputs(node)) is_used[input] = true;
  }
  return is_used;
}

/// Follows the values that are one rank's part of a total.
class Parts {
 public:
  Parts(const Outline& outline, const std::set<Value>& updates)
      : outline_(outline), kernel_(outline.kernel), updates_(updates) {
    for (const Value v : outline.order) {
      if (outline.field_of(v) != nullptr) busy_nests_.insert(outline.nest_of(v));
      if (kernel_[v].op != Op::if_) continue;
      for (const ir::Block& arm : kernel_[v].regions) {
        yielded_.insert(arm.yields.begin(), arm.yields.end());
      }
    }
  }

  /// The first instruction that takes a part for the whole.
  Value find_misuse() {
    for (const Value v : outline_.order) {
      for (const Value update : updates_) {
        if (outline_.nest_of(update) != v) continue;
        stores_.try_emplace(outline_.store_number(update), kernel_[update].combine);
      }
      if (!follow(v) || (parts_.contains(v) && yielded_.contains(v))) return v;
    }
    return {};
  }

  /// The first that puts into a total what all ranks would put there. Follows `find_misuse`.
  Value find_repetition() const {
    for (const Value v : outline_.order) {
      const auto total = stores_.find(outline_.store_number(v));
      if (total == stores_.end() || !ir::has(kernel_[v].op, ir::Writes)) continue;
      if (!is_harmless(v, total->second)) return v;
    }
    return {};
  }

 private:
  bool is_harmless(Value write, Combine combine) const {
    const ir::Inst& inst = kernel_[write];
    const Value value = inst.args.back();
    if (inst.combine != Combine::none && inst.combine != combine) return false;
    if (updates_.contains(write)) return true;
    if (parts_.contains(value)) return parts_.at(value) == combine;
    const auto is = [&](int n) { return kernel_.is_integer(value, n) || kernel_.real(value) == n; };
    if (combine == Combine::mul) return is(1);
    return is(0) || (combine != Combine::add && combine != Combine::bit_xor);
  }

  bool follow(Value v) {
    const ir::Inst& inst = kernel_[v];
    std::vector<Combine> taken;
    for (const Value arg : inst.args) {
      if (parts_.contains(arg)) taken.push_back(parts_.at(arg));
    }
    const auto total = stores_.find(outline_.store_number(v));
    const bool reads = total != stores_.end() && (inst.op == Op::get || inst.op == Op::load);
    if (inst.op == Op::return_ || (taken.empty() && !reads)) return true;
    if (outline_.is_in_function(v) || busy_nests_.contains(outline_.nest_of(v))) return false;
    const Combine combine = reads ? total->second : taken[0];
    const bool is_sum = std::ranges::count(taken, Combine::add) == std::ssize(taken);
    const bool only_last = taken.size() == 1 && parts_.contains(inst.args.back());
    if (!ir::has(inst.op, ir::Writes)) parts_[v] = combine;
    switch (inst.op) {
      case Op::get:
      case Op::load: return taken.empty();
      case Op::cast: return is_float(inst.type.scalar);
      case Op::neg: return is_sum;
      case Op::add:
      case Op::sub: return is_sum && taken.size() == 2;
      case Op::mul: return is_sum && taken.size() == 1;
      case Op::div: return is_sum && taken.size() == 1 && !only_last && is_float(inst.type.scalar);
      case Op::sqrt: return is_extremum(combine);
      case Op::set:
      case Op::store:
      case Op::atomic: stores_.try_emplace(outline_.store_number(v), combine); return only_last;
      default: return false;
    }
  }

  const Outline& outline_;
  const ir::Kernel& kernel_;
  const std::set<Value>& updates_;
  std::set<Value> busy_nests_;  // Those that reach split fields.
  std::set<Value> yielded_;
  std::map<int, Combine> stores_;
  std::map<Value, Combine> parts_;
};

}  // namespace

Sums::Sums(const Outline& outline, const Flow& flow, const Owners& choice) {
  if (outline.is_wholly_by_hand()) return;
  const ir::Kernel& kernel = outline.kernel;
  const std::vector<bool> is_used = find_used(outline, flow);
  std::set<Value> updates;
  for (const Value v : outline.order) {
    const bool is_shared = kernel[v].op == Op::update && !outline.store_of(v).home &&
                           kernel[outline.nest_of(v)].op == Op::parallel;
    const bool is_ordinary = kernel[v].op == Op::atomic && outline.field_of(v) == nullptr;
    if ((!is_shared && !is_ordinary) || is_used[v.id] || outline.is_in_function(v)) continue;
    if (outline.is_placed_by_hand(v)) {
      updates.insert(v);
    } else if (std::optional<Owner> owner = choice.choose_for(v)) {
      owners[v] = std::move(*owner);
      updates.insert(v);
    }
  }

  Parts parts(outline, updates);
  fault = "uses a total of which each rank has only a part";
  culprit = parts.find_misuse();
  if (culprit) return;
  fault = "puts into a total what every rank would count again";
  culprit = parts.find_repetition();
}

}  // namespace ly::distribute
