#include "distribute/owners.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <set>
#include <utility>

#include "ir/views.h"

namespace ly::distribute {

namespace {

using ir::Value;

/// Whether one cell is certainly within the ghosts' reach of the other.
bool is_near(const std::optional<Owner>& cell, const std::optional<Owner>& other) {
  const auto is_in_reach = [](const Coordinate& a, const Coordinate& b) {
    return a.axis == b.axis && a.index && b.index && a.index->terms == b.index->terms &&
           std::abs(a.index->constant - b.index->constant) <= a.axis.ghosts;
  };
  return cell && other && std::ranges::equal(*cell, *other, is_in_reach);
}

}  // namespace

Owners::Owners(const Outline& outline, const Flow& flow, Forms& forms)
    : outline_(outline), flow_(flow), forms_(forms) {
  for (const Value v : outline.order) {
    const Distribution::Field* field = outline.field_of(v);
    if (field == nullptr || outline.is_placed_by_hand(v)) continue;
    Owner owner;
    for (std::size_t k = 0; k < field->subdomain.axes.size(); ++k) {
      const Subdomain::Axis& axis = field->subdomain.axes[k];
      if (axis.is_cut()) owner.push_back({axis, forms.index_of(v, k)});
    }
    const bool is_known = std::ranges::all_of(owner, [](const Coordinate& c) { return !!c.index; });
    if (!owner.empty()) cells_[v] = is_known ? std::optional(std::move(owner)) : std::nullopt;
  }
}

std::optional<Owner> Owners::of_cell(Value access) const {
  const auto found = cells_.find(access);
  return found == cells_.end() ? Owner{} : found->second;
}

std::optional<Owner> Owners::choose_for(const ir::Values& all, bool needs_source) const {
  const Value loop = outline_.loop_of(all[0]);
  const std::vector<bool> is_needed = flow_.needed_by(all, /*follows_totals=*/false);
  ir::Values sources;
  ir::Values beside;  // The accesses in the innermost loop that has any.
  Value innermost;
  for (const auto& [access, owner] : cells_) {
    const Value shared = outline_.common_loop(loop, outline_.loop_of(access));
    const bool is_write = ir::has(outline_.kernel[access].op, ir::Writes);
    if (!owner && shared && is_write) return std::nullopt;  // Each rank may have its own particles.
    if (!owner) continue;
    const bool is_together = shared || (!loop && !outline_.loop_of(access));
    if (is_needed[access.id] && is_together) sources.push_back(access);
    if (!shared || !outline_.is_within(shared, innermost)) continue;
    if (std::exchange(innermost, shared) != shared) beside.clear();
    beside.push_back(access);
  }
  if (needs_source && sources.empty()) return std::nullopt;
  // The loop is then divided in just one way, and a sum can read what the iteration has written.
  ir::Values writes;
  std::set<std::optional<Owner>> writers;
  for (const Value access : beside) {
    if (!ir::has(outline_.kernel[access].op, ir::Writes)) continue;
    writes.push_back(access);
    writers.insert(of_cell(access));
  }
  const auto is_beside = [&](Value write) { return outline_.loop_of(write) == loop; };
  if (writers.size() == 1 && std::ranges::any_of(writes, is_beside)) {
    const auto is_held = [&](Value read) { return is_near(of_cell(read), *writers.begin()); };
    if (std::ranges::all_of(sources, is_held)) return *writers.begin();
  }
  return centre_of(sources.empty() ? beside : sources, loop);
}

std::optional<Owner> Owners::centre_of(const ir::Values& accesses, Value loop) const {
  std::vector<Owner> cells;
  for (const Value access : accesses) {
    Owner cell = of_cell(access).value_or(Owner{});
    if (cells.empty() ||
        std::ranges::equal(cell, cells[0], {}, &Coordinate::axis, &Coordinate::axis)) {
      cells.push_back(std::move(cell));
    }
  }
  if (cells.empty()) return std::nullopt;
  Owner centre = cells[0];
  for (std::size_t k = 0; k < centre.size(); ++k) {
    std::vector<Form> indices;
    for (const Owner& cell : cells) indices.push_back(cell[k].index.value_or(Form{}));
    const Form index = centre_on(centre[k].axis, indices);
    centre[k].is_arbitrary = !forms_.is_fixed_in(index, loop);
    centre[k].index = centre[k].is_arbitrary ? Form{} : index;
  }
  return centre;
}

Form Owners::unclamped(const Form& index) const {
  for (const auto& [term, coefficient] : index.terms) {
    const ir::Inst& inst = outline_.kernel[term];
    if (inst.op != ir::Op::min && inst.op != ir::Op::max) continue;
    const std::optional<Form> a = forms_.of(ir::Binary{inst}.lhs());
    const std::optional<Form> b = forms_.of(ir::Binary{inst}.rhs());
    if (!a || !b || forms_.is_fixed_in(*a, {}) == forms_.is_fixed_in(*b, {})) continue;
    const Form& moving = forms_.is_fixed_in(*a, {}) ? *b : *a;
    return unclamped(index.plus(Form{{{term, 1}}}, -coefficient).plus(moving, coefficient));
  }
  return index;
}

Form Owners::centre_on(const Subdomain::Axis& axis, std::vector<Form> indices) const {
  // A clamped neighbour comes with a plain index, which is the better guide.
  const auto plain = std::ranges::find_if(indices, [&](const Form& index) {
    return std::ranges::none_of(index.terms, [&](const auto& term) {
      return ir::has(outline_.kernel[term.first].op, ir::Pure) && forms_.loop_of(term.first);
    });
  });
  const auto is_like_first = [&](const Form& index) { return index.terms == indices[0].terms; };
  if (plain == indices.end() && !std::ranges::all_of(indices, is_like_first)) {
    for (Form& index : indices) index = unclamped(index);
  }
  Form centre = plain == indices.end() ? indices[0] : *plain;
  std::int64_t least = centre.constant;
  std::int64_t most = centre.constant;
  for (const Form& index : indices) {
    if (index.terms != centre.terms) continue;
    least = std::min(least, index.constant);
    most = std::max(most, index.constant);
  }
  // A loop over the points of one stencil stays on one rank.
  std::erase_if(centre.terms, [&](const auto& term) {
    const auto [first, last] = forms_.range_of(term.first);
    if (!first || !last || !first->terms.empty() || !last->terms.empty()) return false;
    const std::int64_t a = term.second * first->constant;
    const std::int64_t b = term.second * last->constant;
    if (most - least + std::abs(b - a) > 2 * axis.ghosts) return false;
    least += std::min(a, b);
    most += std::max(a, b);
    return true;
  });
  const std::int64_t low = std::max(least, most - axis.ghosts);
  const std::int64_t high = std::min(most, least + axis.ghosts);
  centre.constant =
      low <= high ? std::clamp<std::int64_t>(0, low, high) : std::midpoint(least, most);
  return centre;
}

}  // namespace ly::distribute
