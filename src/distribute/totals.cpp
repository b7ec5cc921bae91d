#include "distribute/totals.h"

#include <algorithm>
#include <set>
#include <utility>

#include "ir/views.h"

namespace ly::distribute {
namespace {

using ir::Op;
using ir::Value;
using Kind = Distribution::OwnLoop::Kind;

bool is_write(const ir::Inst& inst) { return ir::has(inst.op, ir::Writes); }

}  // namespace

ir::Values indices_of(const ir::Inst& access) {
  if (ir::is_variable_access(access)) return {ir::VariableAccess{access}.index()};
  return ir::to_values(ir::ElementAccess{access}.indices());
}

Totals::Totals(const Outline& outline, const Flow& flow, Forms& forms, const Owners& owners)
    : outline_(outline),
      kernel_(outline.kernel),
      forms_(forms),
      owners_(owners),
      is_used_(flow.size()),
      users_(flow.size()) {
  ir::Values effects = outline.order;
  std::erase_if(effects,
                [&](Value v) { return !flow.has_effect(v) && kernel_[v].op != Op::print; });
  const std::vector<bool> is_needed = flow.needed_by(effects);
  for (Flow::Node node = 0; node < flow.size(); ++node) {
    if (!is_needed[node] || !flow.value_of(node)) continue;
    for (const Flow::Node input : flow.inputs(node)) {
      is_used_[input] = true;
      ++users_[input];
    }
  }
  if (outline.is_wholly_by_hand()) return;

  for (const Outline::Item& item : outline.items) {
    std::map<int, ir::Values> accesses;
    for (const Value v : item.reached) {
      if (outline.store_number(v) < 0 || outline.is_distributed(v)) continue;
      accesses[outline.store_number(v)].push_back(v);
    }
    // An exit could pass the merge by.
    for (const auto& [store, all] : accesses) {
      if (!item.exits) add(all);
    }
    for (const Value v : item.reached) {
      if (outline.is_in_function(v) || !outline.kind_of(v) || terms.contains(v)) continue;
      for (const Value each : outline.reached_from(v)) judge_leftover(each, v);
    }
  }
}

Totals::Update Totals::update_of(Value write) const {
  const ir::Inst& inst = kernel_[write];
  const Value value = inst.args.back();
  if (inst.combine != Combine::none) return {inst.combine, value};
  const bool subtracts = kernel_[value].op == Op::sub;
  const Combine combine = subtracts ? Combine::add : ir::combine_of(kernel_[value].op);
  if (combine == Combine::none || users_[value.id] > 1) return {Combine::none, value};
  for (const Value read : kernel_[value].args) {
    const bool is_same = outline_.store_number(read) == outline_.store_number(write) &&
                         !is_write(kernel_[read]) && indices_of(kernel_[read]) == indices_of(inst);
    if (is_same && users_[read.id] <= 1 && outline_.parent(read) == outline_.parent(write)) {
      return {combine, ir::Binary{kernel_[value]}.other(read), read, subtracts};
    }
    if (subtracts) break;
  }
  return {Combine::none, value};
}

void Totals::add(const ir::Values& accesses) {
  const ir::Inst& first = kernel_[accesses[0]];
  const bool is_variable = ir::is_variable_access(first);
  if (is_variable ? !!outline_.store_of(accesses[0]).home : kernel_.array_of(first).shared) return;

  ir::Values writes;
  std::set<Value> excused;  // The reads that are part of an update.
  std::set<Combine> combines;
  for (const Value v : accesses) {
    if (outline_.is_in_function(v) || (is_variable && !outline_.loop_of(v))) return;
    if (!is_write(kernel_[v])) continue;
    if (is_used_[v.id] || kernel_[v].op == Op::atomic_swap) return;
    writes.push_back(v);
    excused.insert(update_of(v).read);
    combines.insert(update_of(v).combine);
  }
  const auto looks = [&](Value v) {
    return !is_write(kernel_[v]) && is_used_[v.id] && !excused.contains(v);
  };
  if (combines.size() != 1 || std::ranges::any_of(accesses, looks)) return;
  const Combine combine = *combines.begin();

  const std::optional<Owner> assigner =
      combine == Combine::none ? owner_of_assignments(writes) : std::nullopt;
  std::vector<std::pair<Value, Owner>> shared;
  std::set<std::optional<std::vector<Form>>> elements;
  for (const Value v : writes) {
    std::optional<Owner> owner = assigner;
    if (combine != Combine::none) owner = outline_.kind_of(v) ? Owner{} : owners_.choose_for({v});
    if (!owner) continue;
    shared.emplace_back(v, std::move(*owner));
    elements.insert(fixed_element(v));
  }
  // Two assignments keep their order only within one part.
  const bool is_whole =
      elements.contains(std::nullopt) || (combine == Combine::none && elements.size() > 1);
  if (is_whole && !is_variable) {
    const ir::Array& array = kernel_.array_of(first);
    if (array.level >= 0 || !array.bits.empty()) return;
  }

  std::map<std::optional<std::vector<Form>>, std::size_t> numbers;
  for (auto& [v, owner] : shared) {
    const auto element = is_whole ? std::nullopt : fixed_element(v);
    const auto [number, is_new] = numbers.try_emplace(element, groups.size());
    if (is_new) groups.push_back({combine, {}, element});
    groups[number->second].writes.push_back(v);
    terms[v] = {number->second, update_of(v).value, update_of(v).is_subtracted, std::move(owner)};
  }
}

std::optional<Owner> Totals::owner_of_assignments(const ir::Values& writes) {
  const Value loop = outline_.loop_of(writes[0]);
  const std::optional<Kind> kind = outline_.kind_of(writes[0]);
  const auto is_alike = [&](Value v) {
    return kind ? outline_.own_loop_of(v) == outline_.own_loop_of(writes[0])
                : outline_.loop_of(v) == loop;
  };
  if (kind == Kind::over_cells || !std::ranges::all_of(writes, is_alike)) return std::nullopt;

  // Where the last assignment wins, one rank must make all those to an element.
  std::set<Value> dividers;
  std::optional<Owner> owner = Owner{};
  if (kind) {
    for (Value outer = loop; outer; outer = outline_.loop_of(outer)) {
      for (const Value index : kernel_[outer].body().params) {
        if (outline_.distribution.own_loops.contains(index)) dividers.insert(index);
      }
    }
  } else {
    owner = owners_.choose_for(writes, /*needs_source=*/true);
    for (const Coordinate& at : owner.value_or(Owner{})) {
      for (const auto& term : at.index->terms) dividers.insert(term.first);
    }
  }
  const auto is_safe = [&](Value term) {
    const Value over = forms_.loop_of(term);
    return !over || kernel_[over].op == Op::parallel || is_told_apart(term, writes);
  };
  return std::ranges::all_of(dividers, is_safe) ? owner : std::nullopt;
}

bool Totals::is_told_apart(Value term, const ir::Values& writes) {
  const ir::Values indices = indices_of(kernel_[writes[0]]);
  for (std::size_t k = 0; k < indices.size(); ++k) {
    const std::optional<Form> form = forms_.of(indices[k]);
    if (!form || form->terms.size() != 1 || !form->terms.contains(term)) continue;
    const auto is_same = [&](Value v) { return forms_.of(indices_of(kernel_[v])[k]) == form; };
    if (std::ranges::all_of(writes, is_same)) return true;
  }
  return false;
}

std::optional<std::vector<Form>> Totals::fixed_element(Value write) {
  std::vector<Form> element;
  for (const Value index : indices_of(kernel_[write])) {
    const std::optional<Form> form = forms_.of(index);
    if (!form || !forms_.is_fixed_in(*form, {})) return std::nullopt;
    element.push_back(*form);
  }
  return element;
}

/// `where` is the write itself, or the call that leads to it.
void Totals::judge_leftover(Value write, Value where) {
  const ir::Inst& inst = kernel_[write];
  const Value loop = outline_.own_loop_of(where);
  const bool is_by_choice = outline_.kind_of(where) == Kind::over_cells;
  const char* advice = "; to have each rank do so by itself, loop over the grid's cells";
  if (outline_.kind_of(where) == Kind::over_particles) advice = "";

  if (write == where && ir::is_exit(inst.op) && inst.op != Op::continue_) {
    const Value target = inst.op == Op::return_ ? Value{} : outline_.target_of(write);
    const bool stays =
        target && outline_.own_loop_of(target) == loop && !outline_.is_own_loop(target);
    if (stays) return;
    leaves_parts = true;
    if (is_by_choice) return;
    outline_.refuse(write, strf("this leaves a loop that the ranks share, in which no rank knows "
                                "how far the others have come{}",
                                advice));
  }
  if (!is_write(inst) || outline_.is_distributed(write)) return;
  const bool is_variable = ir::is_variable_access(inst);
  if (is_variable) {
    if (write != where || outline_.is_within(outline_.store_of(write).home, loop)) return;
  } else if (kernel_.array_of(inst).shared) {
    return;
  }
  leaves_parts = true;
  if (is_by_choice) return;
  outline_.refuse(
      write,
      strf("{} is not distributed, so each rank would change its copy for its own share of the "
           "loop alone. The ranks can combine a total or an assignment only if the same loop does "
           "not read it or update it in another way{}",
           is_variable ? "this variable" : kernel_.array_of(inst).name, advice));
}

}  // namespace ly::distribute
