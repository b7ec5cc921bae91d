#include "distribute/stencils.h"

#include <algorithm>
#include <utility>

#include "ir/views.h"

namespace ly::distribute {
namespace {

using ir::Op;
using ir::Value;

/// Of clamps and choices within an index.
constexpr int kDeepestChoice = 4;
/// An index further beyond a wall is taken for a mistake, or for one that a test rules out.
constexpr std::int64_t kThickestWall = 8;
/// By which the extents of staggered grids differ.
constexpr std::int64_t kMostStagger = 2;

Range hull(Range a, Range b) { return {std::min(a.least, b.least), std::max(a.most, b.most)}; }

}  // namespace

Range Stencils::range_of(const Form& form) {
  const auto end = [&](bool is_greatest) {
    const std::optional<Form> found = forms_.extreme(form, is_greatest);
    return found && found->terms.empty() ? found->constant : is_greatest ? kFar : -kFar;
  };
  return {end(false), end(true)};
}

Range Stencils::between(const Form& index, const Form& centre, const Subdomain::Axis& axis,
                        bool is_cell, int depth) {
  Form distance = index.plus(centre, -1);
  for (const auto& [term, coefficient] : index.terms) {
    const ir::Inst& inst = kernel_[term];
    const bool is_choice = inst.op == Op::min || inst.op == Op::max || inst.op == Op::select;
    if (!is_choice || coefficient != 1 || !distance.terms.contains(term)) continue;
    const Form rest = index.plus(Form{{{term, 1}}}, -1);
    const std::optional<Form> first = forms_.of(inst.args.end()[-2]);
    const std::optional<Form> second = forms_.of(inst.args.back());
    if (!first || !second || depth == kDeepestChoice) break;
    const Range a = between(rest.plus(*first), centre, axis, is_cell, depth + 1);
    const Range b = between(rest.plus(*second), centre, axis, is_cell, depth + 1);
    if (inst.op == Op::min) return {std::min(a.least, b.least), std::min(a.most, b.most)};
    if (inst.op == Op::max) return {std::max(a.least, b.least), std::max(a.most, b.most)};
    return hull(a, b);
  }
  if (axis.is_periodic && depth == 0 && distance.terms.empty()) {
    const std::int64_t half = axis.extent / 2;
    distance.constant =
        ((distance.constant + half) % axis.extent + axis.extent) % axis.extent - half;
  }
  Range range = range_of(distance);
  if (is_cell && index.terms.empty() && !centre.terms.empty() && !axis.is_periodic) {
    range.least = std::max(range.least, index.constant - (axis.extent - 1));
    range.most = std::min(range.most, index.constant);
  }
  return range;
}

// An index goes round a periodic axis that is not cut. Ghosts save it the arithmetic, where they
// are wide enough and cannot go stale meanwhile.
Range Stencils::beyond_the_seam(Value access, std::size_t k) {
  const Distribution::Field& field = *outline_.field_of(access);
  const Subdomain::Axis& axis = field.subdomain.axes[k];
  if (!axis.is_periodic || kernel_[access].op != Op::load) return {0, 0};
  if (outline_.is_wholly_by_hand() || outline_.is_in_function(access)) return {0, 0};
  const std::optional<Form> index = forms_.of(ir::ElementAccess{kernel_[access]}.index(k));
  const Range cells = index ? range_of(*index) : Range{};
  const Range beyond = hull({cells.least, cells.most - (axis.extent - 1)}, {0, 0});
  if (beyond.is_zero() || -beyond.least > axis.ghosts || beyond.most > axis.ghosts) return {0, 0};
  const auto is_beside = [&](Value write) { return outline_.share_an_item(write, access); };
  return std::ranges::any_of(outline_.store_of(access).writes, is_beside) ? Range{0, 0} : beyond;
}

Range Stencils::offsets_on(Value access, std::size_t k) {
  const Subdomain::Axis& axis = outline_.field_of(access)->subdomain.axes[k];
  if (!axis.is_cut()) return beyond_the_seam(access, k);
  if (outline_.is_wholly_by_hand() || outline_.is_in_function(access)) return {};
  const std::optional<Form> index = forms_.index_of(access, k);
  const std::int64_t slack = axis.is_periodic ? 0 : kMostStagger;
  // The cuts of a longer axis lie further on, by no more than it is longer.
  const auto from = [&](const Form& centre, const Subdomain::Axis& its) {
    const std::int64_t longer = axis.extent - its.extent;
    const Range range = between(*index, centre, its, true);
    return Range{range.least - std::max<std::int64_t>(longer, 0),
                 range.most + std::max<std::int64_t>(-longer, 0)};
  };
  if (outline_.is_placed_by_hand(access)) {
    const Value own = outline_.own_index(access, axis, slack);
    if (!own || !index) return {};
    return from(Form{{{own, 1}}}, outline_.distribution.own_loops.at(own).axis);
  }
  const Demand& demand = demands_.of(access);
  if (demand.is_of_all()) return {};
  Range all{0, 0};
  for (const int number : demand.owners) {
    const Owner& owner = demands_.owner(number);
    const auto at = std::ranges::find_if(
        owner, [&](const Coordinate& c) { return c.index && c.axis.is_cut_like(axis, slack); });
    if (at == owner.end() || !index) return {};
    all = hull(all, from(*at->index, at->axis));
  }
  return all;
}

const Reach& Stencils::of(Value access) {
  const auto [entry, is_new] = reaches_.try_emplace(access);
  Reach& reach = entry->second;
  if (!is_new) return reach;
  const Distribution::Field& field = *outline_.field_of(access);
  reach.field = field.number;
  for (std::size_t k = 0; k < field.subdomain.axes.size(); ++k) {
    const Subdomain::Axis& axis = field.subdomain.axes[k];
    const std::optional<Form> index = forms_.index_of(access, k);
    Range cells = index && !outline_.distribution.asks_ownership ? range_of(*index) : Range{};
    if (axis.is_periodic && (cells.least < 0 || cells.most >= axis.extent)) cells = {};
    reach.cells.push_back(cells);
    reach.offsets.push_back(hull(offsets_on(access, k), {0, 0}));
  }
  return reach;
}

bool Stencils::may_reach_ghosts(Value access) {
  return !std::ranges::all_of(of(access).offsets, &Range::is_zero);
}

std::map<int, std::vector<std::set<std::int64_t>>> Stencils::widths() {
  std::map<int, std::vector<std::set<std::int64_t>>> all;
  for (const Value v : outline_.order) {
    const Distribution::Field* field = outline_.field_of(v);
    if (field == nullptr) continue;
    const Reach& reach = of(v);
    auto& axes = all[reach.field];
    axes.resize(reach.cells.size());
    for (std::size_t k = 0; k < axes.size(); ++k) {
      const auto [least, most] = reach.cells[k];
      const std::int64_t last = field->subdomain.axes[k].extent - 1;
      // A loop that writes past the end by mistake writes within the grid too.
      const bool means_it = kernel_[v].op == Op::load || most < 0 || least > last;
      for (const std::int64_t beyond : {-least, most - last}) {
        if (means_it && 0 < beyond && beyond <= kThickestWall) axes[k].insert(beyond);
      }
      if (!reach.offsets[k].is_finite()) continue;
      axes[k].insert(std::max(-reach.offsets[k].least, reach.offsets[k].most));
    }
  }
  return all;
}

/// Whether two accesses can reach one element only in one iteration.
bool Stencils::stay_apart(const std::vector<std::optional<Form>>& a,
                          const std::vector<std::optional<Form>>& b, Value loop) const {
  std::set<Value> told_apart;
  for (std::size_t k = 0; k < a.size(); ++k) {
    if (!a[k] || !b[k] || a[k]->terms != b[k]->terms) continue;
    if (forms_.is_fixed_in(*a[k], {}) && a[k]->constant != b[k]->constant) return true;
    if (a[k] == b[k] && a[k]->terms.size() == 1) told_apart.insert(a[k]->terms.begin()->first);
  }
  return std::ranges::all_of(kernel_[loop].body().params,
                             [&](Value index) { return told_apart.contains(index); });
}

bool Stencils::has_free_order(const Outline::Item& item) {
  using Indices = std::vector<std::optional<Form>>;
  struct Accesses {
    std::set<Indices> all, written;
    std::set<Combine> combines;
  };
  std::map<int, Accesses> stores;
  for (const Value v : item.reached) {
    const ir::Inst& inst = kernel_[v];
    const bool writes = ir::has(inst.op, ir::Writes);
    if (inst.op == Op::print || ir::has(inst.op, ir::Convergent)) return false;
    if (outline_.store_number(v) < 0 || demands_.totals().terms.contains(v)) continue;
    if (ir::is_variable_access(inst)) {
      if (writes && !outline_.is_in_function(v) && !outline_.store_of(v).home) return false;
      continue;
    }
    Indices indices;
    for (std::size_t k = 0; k < ir::ElementAccess{inst}.indices().size(); ++k) {
      indices.push_back(outline_.field_of(v) != nullptr ? forms_.index_of(v, k)
                                                        : forms_.of(inst.args[k]));
    }
    Accesses& accesses = stores[outline_.store_number(v)];
    accesses.all.insert(indices);
    if (writes) accesses.written.insert(indices);
    accesses.combines.insert(demands_.totals().is_unused(v) ? inst.combine : Combine::none);
  }
  for (const auto& [store, accesses] : stores) {
    if (accesses.combines.size() == 1 && !accesses.combines.contains(Combine::none)) continue;
    for (const Indices& write : accesses.written) {
      const auto is_apart = [&](const Indices& other) {
        return stay_apart(write, other, item.value);
      };
      if (!std::ranges::all_of(accesses.all, is_apart)) return false;
    }
  }
  return true;
}

std::optional<std::vector<Margin>> Stencils::margins_of(const Outline::Item& item) {
  const ir::Inst& loop = kernel_[item.value];
  if (loop.op != Op::parallel || ir::visits_active_cells(kernel_, loop)) return std::nullopt;
  std::map<std::pair<Value, bool>, std::int64_t> limits;
  for (const Value v : item.reached) {
    const Distribution::Field* field = outline_.field_of(v);
    if (field == nullptr || kernel_[v].op != Op::load) continue;
    for (std::size_t k = 0; k < field->subdomain.axes.size(); ++k) {
      const Subdomain::Axis& axis = field->subdomain.axes[k];
      if (!axis.is_cut() || of(v).offsets[k].is_zero()) continue;
      const std::optional<Form> form = forms_.index_of(v, k);
      if (!form || outline_.is_in_function(v)) return std::nullopt;
      const auto around = [&](Value index) { return between(*form, {{{index, 1}}}, axis, false); };
      const ir::Values& indices = loop.body().params;
      const auto width = [&](Value index) { return around(index).most - around(index).least; };
      const auto best = std::ranges::min_element(indices, {}, width);
      if (best == indices.end() || width(*best) > 2 * axis.ghosts) return std::nullopt;
      const Range offsets = around(*best);
      // Only a side with a neighbour has a margin.
      if ((axis.is_periodic || axis.begin > 0) && of(v).offsets[k].least < 0) {
        std::int64_t& first = limits.try_emplace({*best, false}, -kFar).first->second;
        first = std::max(first, axis.begin - offsets.least);
      }
      if ((axis.is_periodic || axis.end < axis.extent) && of(v).offsets[k].most > 0) {
        std::int64_t& end = limits.try_emplace({*best, true}, kFar).first->second;
        end = std::min(end, axis.end - offsets.most);
      }
      // A loop over more than a period meets the block again, at other indices.
      if (axis.is_periodic) {
        limits.try_emplace({*best, false}, axis.begin - offsets.least);
        limits.try_emplace({*best, true}, axis.end - offsets.most);
      }
    }
  }
  if (!has_free_order(item)) return std::nullopt;
  std::vector<Margin> margins;
  for (const auto& [side, limit] : limits) margins.push_back({side.first, side.second, limit});
  return margins;
}

}  // namespace ly::distribute
