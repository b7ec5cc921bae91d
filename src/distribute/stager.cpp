#include "distribute/stager.h"

#include <algorithm>
#include <set>
#include <utility>

#include "ir/views.h"

namespace ly::distribute {
namespace {

using ir::Op;
using ir::Value;

/// One that every back end and MPI can hold in an array.
Scalar widened(Scalar type) {
  if (bit_width(type) >= 32) return type;
  return is_float(type) ? Scalar::f32 : is_signed_integer(type) ? Scalar::i32 : Scalar::u32;
}

Bits widened_identity(Combine combine, Scalar type) {
  if (combine == Combine::none) return 0;
  if (is_float(type)) return identity_of(combine, widened(type));
  return bits_of_integer(widened(type), integer_value(type, identity_of(combine, type)));
}

Scalar element_of(const ir::Kernel& kernel, const ir::Inst& write) {
  return kernel.type(write.args.back()).scalar;
}

}  // namespace

Stager::Stager(const Findings& findings, bool checks_all, const Parameters& parameters, Plan& plan)
    : Confiner(findings, checks_all), parameters_(parameters), plan_(plan), last_user_(old, -1) {
  if (outline_.is_wholly_by_hand()) return;
  for (const auto& [set, ids] : outline_.distribution.particle_ids) plan.particles.push_back(set);
  const int count = Plan::first_of_particles + 2 * static_cast<int>(plan.particles.size());
  plan.first_slot = parameters.add_scalars(count);
  out.slot_count = old.slot_count;

  for (const Value v : outline_.order) {
    if (old[v].op == Op::scope || ir::is_loop(old[v].op)) label_ = std::max(label_, old[v].imm);
    const auto note = [&](Value used) {
      last_user_[used] = std::max(last_user_[used], outline_.item_of(v));
    };
    std::ranges::for_each(old[v].args, note);
    for (const ir::Block& region : old[v].regions) std::ranges::for_each(region.yields, note);
  }
}

// Workspaces.

int Stager::add_workspace(const std::string& name, Scalar element,
                          std::vector<ir::Quantity> extents) {
  arrays_.push_back(parameters_.add_array(name, element, static_cast<int>(extents.size())));
  out.arrays = old.arrays;
  out.slot_count = old.slot_count;
  plan_.workspaces.push_back({name, element, std::move(extents)});
  return static_cast<int>(arrays_.size()) - 1;
}

Stager::Place Stager::add_place(Scalar type) {
  const auto [pool, is_new] = pools_.try_emplace(widened(type));
  if (is_new) pool->second = add_workspace("carried", widened(type), {{0}});
  return {pool->second, plan_.workspaces[std::size_t(pool->second)].extents[0].value++};
}

void Stager::save(Place place, Value value) {
  b.store(array_of(place), {b.i32(place.position)}, b.cast(widened(b.type(value).scalar), value));
}

Value Stager::restore(Place place, Scalar type) {
  return b.cast(type, b.load(array_of(place), {b.i32(place.position)}));
}

// Steps.

Value Stager::is_running(int step) {
  return b.bit_and(b.le(control(Plan::first_step), b.i32(step)),
                   b.le(b.i32(step), control(Plan::last_step)));
}

ir::Values Stager::rewrite_body(const ir::Block& block) {
  const bool holds_items = &block == &old.body || outline_.holds_items(block);
  if (!holds_items || plan_.steps.size() == 1) return Confiner::rewrite_body(block);
  const auto step_of = [&](Value v) {
    const int item = outline_.item_of(v);
    return item < 0 ? Steps::kEveryStep : steps_.step_of_item[std::size_t(item)];
  };
  for (std::span<const Value> rest = block.body; !rest.empty();) {
    const int step = step_of(rest[0]);
    if (const int item = outline_.item_of(rest[0]); item >= 0) merge_before(std::size_t(item));
    std::size_t count = 1;
    if (step == Steps::kEveryStep) {
      visit(rest[0]);
    } else {
      while (count < rest.size() && step_of(rest[count]) == step) ++count;
      rewrite_items(rest.first(count), step);
    }
    rest = rest.subspan(count);
  }
  if (&block == &old.body) merge_before(outline_.items.size());
  return {};
}

void Stager::run_once(int step, const ir::Values& writes, int next,
                      const std::function<void()>& build) {
  struct Entry {
    Value variable, index;
    Place place;
  };
  std::vector<Entry> entries;
  std::set<int> stores;
  for (const Value write : writes) {
    if (!ir::is_variable_access(old[write]) || outline_.is_in_function(write)) continue;
    const Outline::Store& store = outline_.store_of(write);
    if (outline_.item_of(store.accesses.back()) < next) continue;
    if (!stores.insert(outline_.store_number(write)).second) continue;
    const Value variable = ir::VariableAccess{old[write]}.variable();
    for (std::int64_t k = 0; k < old[variable].imm; ++k) {
      if (store.is_whole || old.is_integer(ir::VariableAccess{old[write]}.index(), k)) {
        entries.push_back({map(variable), b.i32(k), add_place(old.type(variable).scalar)});
      }
    }
  }
  b.when(is_running(step), [&] {
    build();
    for (const Entry& entry : entries) save(entry.place, b.get(entry.variable, entry.index));
  });
  for (const Entry& entry : entries) {
    b.set(entry.variable, entry.index, restore(entry.place, b.type(entry.variable).scalar));
  }
}

void Stager::rewrite_items(std::span<const Value> items, int step) {
  const int next = outline_.item_of(items.back()) + 1;
  ir::Values writes;
  for (const Value item : items) {
    for (const Value v : outline_.items[std::size_t(outline_.item_of(item))].reached) {
      if (ir::has(old[v].op, ir::Writes) && !demands_.totals().terms.contains(v))
        writes.push_back(v);
    }
  }

  std::map<Value, Place> handed_on;
  exits_.emplace();
  ++label_;
  b.location = old[items[0]].location;
  run_once(step, writes, next, [&] {
    b.open();
    for (const Value item : items) {
      visit(item);
      for (const Value v : old[item].type == Scalar::none ? old[item].results : ir::Values{item}) {
        if (last_user_[v] >= next) save(handed_on[v] = add_place(old.type(v).scalar), map(v));
      }
    }
    ir::Inst scope{.op = Op::scope, .imm = label_};
    scope.regions.push_back(b.close());
    b.emit(std::move(scope));
  });
  for (const auto& [v, place] : handed_on) bind(v, restore(place, old.type(v).scalar));

  const std::vector<Exit> exits = *std::exchange(exits_, std::nullopt);
  for (const Exit& exit : exits) {
    const ir::Inst& inst = old[exit.value];
    b.when(restore(exit.is_taken, Scalar::u1), [&] {
      ir::Inst again{.op = inst.op, .imm = inst.imm};
      for (std::size_t k = 0; k < inst.args.size(); ++k) {
        again.args.push_back(restore(exit.results[k], old.type(inst.args[k]).scalar));
      }
      b.emit(std::move(again));
    });
  }
}

void Stager::rewrite(Value v) {
  if (exits_ && outline_.leaves_item(v)) return leave(v);
  Confiner::rewrite(v);
}

void Stager::leave(Value exit) {
  Exit taken{exit, add_place(Scalar::u1), {}};
  save(taken.is_taken, b.boolean(true));
  for (const Value result : map(old[exit].args)) {
    save(taken.results.emplace_back(add_place(b.type(result).scalar)), result);
  }
  b.emit({.op = Op::break_, .imm = label_});
  exits_->push_back(std::move(taken));
}

// Totals.

std::vector<ir::Axis> Stager::axes_of(const ir::Inst& write) const {
  if (!ir::is_variable_access(write)) return old.array_of(write).axes;
  return {{0, {old[ir::VariableAccess{write}.variable()].imm}, {}}};
}

const Stager::Part& Stager::part_of(std::size_t number) {
  const auto [entry, is_new] = parts_.try_emplace(number);
  if (!is_new) return entry->second;
  const Totals::Group& group = demands_.totals().groups[number];
  const ir::Inst& write = old[group.writes[0]];
  const auto add = [&](Scalar type) {
    if (group.element) return add_place(type);
    std::vector<ir::Quantity> extents;
    for (const ir::Axis& axis : axes_of(write)) extents.push_back(axis.extent);
    const std::string name = ir::is_variable_access(write) ? "variable" : old.array_of(write).name;
    return Place{add_workspace(name, widened(type), std::move(extents))};
  };
  entry->second.value = add(element_of(old, write));
  if (group.combine == Combine::none) entry->second.mark = add(Scalar::i32);
  return entry->second;
}

Value Stager::add_term(Value write) {
  const Totals::Term& term = demands_.totals().terms.at(write);
  const Totals::Group& group = demands_.totals().groups[term.group];
  const Part part = part_of(term.group);
  const ir::Inst& inst = old[write];
  ir::Values indices = map(indices_of(inst));
  const std::vector<ir::Axis> axes = axes_of(inst);
  for (std::size_t k = 0; k < indices.size(); ++k) {
    indices[k] = b.sub(indices[k], like(indices[k], axes[k].first));
  }
  const auto at = [&](Place place) {
    return group.element ? ir::Values{b.i32(place.position)} : indices;
  };

  const Scalar type = element_of(old, inst);
  const Value given = map(term.value);
  const Value value = b.cast(widened(type), term.is_subtracted ? b.unary(Op::neg, given) : given);
  if (group.combine == Combine::none) {
    b.store(array_of(part.value), at(part.value), value);
    b.store(array_of(part.mark), at(part.mark), b.i32(1));
    return {};
  }
  ir::Inst update{.op = Op::atomic,
                  .type = widened(type),
                  .flags = inst.combine == Combine::none ? old[inst.args.back()].flags : inst.flags,
                  .combine = group.combine,
                  .imm = array_of(part.value),
                  .args = at(part.value)};
  update.args.push_back(value);
  return b.cast(type, b.emit(std::move(update)));
}

void Stager::merge_before(std::size_t item) {
  const auto found = steps_.merges.find(item);
  if (found == steps_.merges.end()) return;
  const auto& [step, numbers] = found->second;
  const std::vector<Totals::Group>& groups = demands_.totals().groups;
  ir::Values writes;
  for (const std::size_t number : numbers) {
    const Totals::Group& group = groups[number];
    const auto [value, mark] = part_of(number);
    writes.push_back(group.writes[0]);
    plan_.steps[std::size_t(step)].totals.push_back(
        {group.combine, widened_identity(group.combine, element_of(old, old[writes.back()])),
         value.workspace, value.position, mark.workspace, mark.position});
  }
  b.location = old[writes[0]].location;
  run_once(step, writes, static_cast<int>(item), [&] {
    for (const std::size_t number : found->second.groups) merge(groups[number], part_of(number));
  });
}

void Stager::merge(const Totals::Group& group, const Part& part) {
  const ir::Inst& write = old[group.writes[0]];
  const std::vector<ir::Axis> axes = axes_of(write);
  const bool is_assignment = group.combine == Combine::none;
  b.location = write.location;
  if (group.element) {
    const Value value = restore(part.value, widened(element_of(old, write)));
    ir::Values indices;
    Value exists = b.boolean(ir::is_variable_access(write) || old.array_of(write).level < 0);
    for (const Form& form : *group.element) {
      const ir::Axis& axis = axes[indices.size()];
      const Value index = indices.emplace_back(territory_.compute(form));
      const Value offset = b.sub(index, like(index, axis.first));
      exists = b.bit_and(exists, b.le(like(index, 0), offset));
      exists = b.bit_and(exists, b.lt(offset, b.quantity(b.type(index).scalar, axis.extent)));
    }
    // The writes may not have run, since their element does not exist. A sum of 0 has a gradient.
    const Scalar bits = integer_type(bit_width(b.type(value).scalar), false);
    const Value identity =
        b.constant(bits, widened_identity(group.combine, element_of(old, write)));
    const Value is_due = is_assignment ? restore(part.mark, Scalar::u1)
                                       : b.bit_or(exists, b.ne(b.bitcast(bits, value), identity));
    b.when(is_due, [&] { merge_element(group, indices, value); });
    return;
  }

  ir::Values bounds;
  std::vector<ir::Type> types;
  for (const Value index : indices_of(write)) {
    const Value extent = b.quantity(old.type(index).scalar, axes[types.size()].extent);
    bounds.insert(bounds.end(), {like(extent, 0), extent});
    types.push_back(old.type(index));
  }
  const ir::Values offsets = b.open(types);
  ir::Values indices;
  for (const Value offset : offsets) {
    indices.push_back(b.add(offset, like(offset, axes[indices.size()].first)));
  }
  b.when(is_assignment ? b.cast(Scalar::u1, b.load(array_of(part.mark), offsets)) : b.boolean(true),
         [&] { merge_element(group, indices, b.load(array_of(part.value), offsets)); });
  b.parallel(std::move(bounds), b.close());
}

void Stager::merge_element(const Totals::Group& group, const ir::Values& indices, Value value) {
  const ir::Inst& write = old[group.writes[0]];
  value = b.cast(element_of(old, write), value);
  if (ir::is_variable_access(write)) {
    const Value variable = map(ir::VariableAccess{write}.variable());
    const Value index = b.cast(Scalar::i32, indices[0]);
    if (group.combine == Combine::none) return b.set(variable, index, value);
    b.update(group.combine, variable, index, value);
  } else if (group.combine == Combine::none) {
    b.store(static_cast<int>(write.imm), indices, value);
  } else {
    b.atomic(group.combine, static_cast<int>(write.imm), indices, value);
  }
}

// Particles.

Value Stager::count_of(int particles) {
  const auto position = std::ranges::find(plan_.particles, particles) - plan_.particles.begin();
  return control(Plan::first_of_particles + 2 * static_cast<int>(position));
}

Value Stager::slot_of(int particles, Value id) {
  auto table = std::ranges::find_if(plan_.slot_tables,
                                    [&](const auto& entry) { return entry.second == particles; });
  if (table == plan_.slot_tables.end()) {
    table = plan_.slot_tables.emplace(add_workspace("slots", Scalar::i32, {{0}}), particles).first;
  }
  const int array = array_of({table->first});
  const Value lowest = b.arg(Scalar::i32, static_cast<int>(out[count_of(particles)].imm) + 1);
  const Value offset = b.sub(b.cast(Scalar::i32, id), lowest);
  const Value extent = b.quantity(Scalar::i32, out.arrays[std::size_t(array)].axes[0].extent);
  return b.if_(
      b.bit_and(b.le(b.i32(0), offset), b.lt(offset, extent)),
      [&] { return ir::Values{b.load(array, {offset})}; },
      [&] { return ir::Values{b.i32(-1)}; })[0];
}

}  // namespace ly::distribute
