#include "distribute/demands.h"

#include <algorithm>
#include <optional>

namespace ly::distribute {
namespace {

using ir::Value;

bool is_anywhere(const Coordinate& coordinate) { return !coordinate.index; }

}  // namespace

Demands::Demands(const Outline& outline, Forms& forms)
    : outline_(outline),
      kernel_(outline.kernel),
      forms_(forms),
      flow_(outline),
      owners_(outline, flow_, forms),
      totals_(outline, flow_, forms, owners_),
      demands_(flow_.size()) {
  for (const Value v : outline.order) seed(v);
}

void Demands::seed(Value v) {
  std::optional<Owner> owner;
  if (outline_.is_placed_by_hand(v)) {
    owner = Owner{};
  } else if (totals_.terms.contains(v)) {
    owner = totals_.terms.at(v).owner;
  } else if (flow_.has_effect(v)) {
    owner = owners_.of_cell(v).value_or(Owner{});
  } else if (flow_.reports(v)) {
    owner = owners_.choose_for({v}).value_or(Owner{});
  }
  if (owner) need(v.id, *owner, v);
}

Owner Demands::seen_from(Value loop, Owner owner) const {
  for (Coordinate& coordinate : owner) {
    if (coordinate.index && !forms_.is_fixed_in(*coordinate.index, loop)) coordinate.index.reset();
  }
  return std::ranges::all_of(owner, is_anywhere) ? Owner{} : owner;
}

void Demands::need(Flow::Node root, const Owner& first, Value cause) {
  const auto number_of = [&](Owner owner) {
    const auto [entry, is_new] = numbers_.try_emplace(std::move(owner), numbered_.size());
    if (is_new) numbered_.push_back(&entry->first);
    return entry->second;
  };
  std::vector<std::pair<Flow::Node, int>> pending = {{root, number_of(first)}};
  while (!pending.empty()) {
    const auto [node, number] = pending.back();
    pending.pop_back();
    Demand& demand = demands_[node];
    if (demand.is_of_all() || !demand.owners.insert(number).second) continue;
    if (owner(number).empty()) demand = {{}, cause};
    for (const Flow::Node input : flow_.inputs(node)) {
      const Value loop = flow_.loop_of(input);
      const bool stays = loop == flow_.loop_of(node);
      // To need a total is not to need the terms that other ranks add.
      if (totals_.terms.contains(flow_.value_of(input))) continue;
      pending.emplace_back(input, stays ? number : number_of(seen_from(loop, owner(number))));
    }
  }
}

std::string Demands::explain(Value access) const {
  if (outline_.is_placed_by_hand(access)) return {};
  const Demand& demand = of(access);
  if (demand.is_of_all()) return explain_cause(demand.cause);
  for (const int number : demand.owners) {
    const auto is_vague = [](const Coordinate& c) { return !c.index || c.is_arbitrary; };
    if (std::ranges::none_of(owner(number), is_vague)) continue;
    return "a variable, a 'break' or a stream of random numbers takes its value along a loop to "
           "the cells of other ranks; loop over ti.ndrange, or leave that axis whole with ranks=";
  }
  return {};
}

std::string Demands::explain_cause(Value cause) const {
  const ir::Inst& inst = kernel_[cause];
  const int line = kernel_.where(inst).line;
  const Distribution::Field* field = outline_.field_of(cause);
  if (field != nullptr && !owners_.of_cell(cause)) {
    return strf(
        "data decide which cell of {} is written on line {}, and may differ among ranks; test "
        "the grid's owns(...) first",
        field->name, line);
  }
  const bool is_ordinary = field == nullptr && ir::info(inst.op).immediate == ir::Immediate::array;
  if (is_ordinary) {
    return strf(
        "every rank needs it to write {} on line {}, which is not distributed; the ranks can "
        "combine that only if the loop does not read it or update it in another way",
        kernel_.array_of(inst).name, line);
  }
  return strf(
      "every rank needs it for line {}; only a total, or what is assigned to an ordinary field, "
      "reaches all ranks, and not before the end of its loop",
      line);
}

}  // namespace ly::distribute
