#include "distribute/steps.h"

#include <algorithm>
#include <utility>

#include "ir/views.h"

namespace ly::distribute {
namespace {

using ir::Op;
using ir::Value;

bool has_field(const std::set<Reach>& reaches, int field) {
  return std::ranges::find(reaches, field, &Reach::field) != reaches.end();
}

Reach anywhere(const Distribution::Field& field) {
  Reach reach{field.number, std::vector<Range>(field.subdomain.axes.size())};
  for (const Subdomain::Axis& axis : field.subdomain.axes) {
    reach.offsets.push_back(axis.is_cut() ? Range{} : Range{0, 0});
  }
  return reach;
}

/// How all accesses to each field combine, or `none` if they do not agree.
class Combines {
 public:
  void add(int field, Combine combine) {
    Combine& known = combines_.try_emplace(field, combine).first->second;
    if (known != combine) known = Combine::none;
  }
  Combine of(int field) const { return combines_.at(field); }

 private:
  std::map<int, Combine> combines_;
};

}  // namespace

Steps::Steps(const Outline& outline, const Demands& demands, Stencils& stencils)
    : step_of_item(outline.items.size(), kEveryStep),
      outline_(outline),
      kernel_(outline.kernel),
      totals_(demands.totals()),
      stencils_(stencils) {
  if (outline.is_wholly_by_hand()) {
    if (outline.has_cut()) summarise_by_hand();
    return;
  }
  for (std::size_t number = 0; number < outline.items.size(); ++number) add(number);
  merge_before(outline.items.size());
}

// A test of ownership may fold, so this looks at instructions that have been dropped too.
void Steps::summarise_by_hand() {
  ir::Values accesses;
  Combines combines;
  for (Value v{1}; v.id < kernel_.insts.size(); ++v.id) {
    if (outline_.field_of(v) == nullptr) continue;
    accesses.push_back(v);
    combines.add(outline_.field_of(v)->number, kernel_[v].combine);
  }
  for (const Value v : accesses) {
    Reach reach = anywhere(*outline_.field_of(v));
    if (kernel_[v].op == Op::load) {
      steps[0].reads.insert(reach);
      continue;
    }
    steps[0].writes.insert(reach);
    reach.combine = combines.of(reach.field);
    if (reach.combine == Combine::none) continue;
    steps[0].scatters.insert(reach);
    if (totals_.is_unused(v) && !outline_.is_in_function(v)) scatters.insert(v);
  }
}

Step Steps::summarise(const Outline::Item& item) {
  Combines combines;
  for (const Value v : item.reached) {
    if (outline_.field_of(v) == nullptr) continue;
    const bool may_scatter = outline_.kind_of(v) && totals_.is_unused(v);
    combines.add(outline_.field_of(v)->number, may_scatter ? kernel_[v].combine : Combine::none);
  }

  Step summary;
  std::set<int> particles;
  for (const Value v : item.reached) {
    const bool writes = ir::has(kernel_[v].op, ir::Writes);
    if (const Distribution::Field* attribute = outline_.attribute_of(v)) {
      particles.insert(attribute->particles);
      if (writes) summary.writes.insert({attribute->number});
    }
    if (outline_.field_of(v) == nullptr) continue;
    Reach reach = stencils_.of(v);
    if (writes) summary.writes.insert({reach.field, reach.cells});
    if (!writes && stencils_.may_reach_ghosts(v)) summary.reads.insert(reach);
    reach.combine = combines.of(reach.field);
    if (reach.combine != Combine::none && stencils_.may_reach_ghosts(v)) {
      summary.scatters.insert(reach);
      scatters.insert(v);
    } else {
      summary.uses.insert(reach.field);
    }
  }
  if (!summary.uses.empty() || !summary.scatters.empty()) summary.placed = std::move(particles);
  return summary;
}

bool Steps::draws_serially(const Outline::Item& item) const {
  const auto is_random = [&](Value v) { return kernel_[v].op == Op::random; };
  return kernel_[item.value].op != Op::parallel && std::ranges::any_of(item.reached, is_random);
}

bool Steps::can_repeat(const Outline::Item& item) const {
  const auto is_known = [&](Value operand) {
    const int from = outline_.item_of(operand);
    return from < 0 || step_of_item[std::size_t(from)] == kEveryStep;
  };
  return std::ranges::all_of(item.reached, [&](Value v) {
    const ir::Inst& inst = kernel_[v];
    if (!std::ranges::all_of(inst.args, is_known)) return false;
    for (const ir::Block& region : inst.regions) {
      if (!std::ranges::all_of(region.yields, is_known)) return false;
    }
    if (inst.op == Op::random) return drawing_step_ < 0;
    if (ir::is_variable_access(inst)) {
      return inst.op == Op::set || !changed_variables_.contains(outline_.store_number(v));
    }
    return ir::has(inst.op, ir::Pure | ir::Frontend) || inst.op == Op::if_;
  });
}

bool Steps::conflicts(const Step& next) const {
  const Step& last = steps.back();
  const auto is_written = [&](const Reach& read) { return has_field(last.writes, read.field); };
  const auto is_scattered = [&](int field) { return has_field(last.scatters, field); };
  return last.overlaps || !next.scatters.empty() || !next.placed.empty() ||
         std::ranges::any_of(next.reads, is_written) ||
         std::ranges::any_of(next.uses, is_scattered);
}

void Steps::begin_step() {
  if (!is_empty_) steps.emplace_back();
  is_empty_ = false;
}

void Steps::merge_before(std::size_t number) {
  if (pending_.empty()) return;
  begin_step();
  merges[number] = {step(), {pending_.begin(), pending_.end()}};
  pending_.clear();
  pending_stores_.clear();
}

void Steps::note_effects(const Outline::Item& item) {
  for (const Value v : item.reached) {
    if (ir::is_variable_access(kernel_[v]) && kernel_[v].op != Op::get) {
      changed_variables_.insert(outline_.store_number(v));
    }
    if (const auto term = totals_.terms.find(v); term != totals_.terms.end()) {
      pending_.insert(term->second.group);
      pending_stores_.insert(outline_.store_number(v));
    }
  }
  if (!draws_serially(item)) return;
  if (drawing_step_ >= 0 && drawing_step_ != step()) {
    outline_.refuse(item.value,
                    "serial code draws random numbers both before and after the ranks must talk; "
                    "split the kernel here, or draw them all at its start");
  }
  drawing_step_ = step();
}

void Steps::add(std::size_t number) {
  const Outline::Item& item = outline_.items[number];
  const auto needs_whole = [&](Value v) {
    return pending_stores_.contains(outline_.store_number(v)) && !totals_.terms.contains(v);
  };
  if (item.exits || std::ranges::any_of(item.reached, needs_whole)) merge_before(number);
  if (can_repeat(item)) return;

  Step next = summarise(item);
  const auto around = next.reads.empty() ? std::nullopt : stencils_.margins_of(item);
  if (around || conflicts(next)) begin_step();
  is_empty_ = false;
  step_of_item[number] = step();
  Step& last = steps.back();
  last.reads.merge(next.reads);
  last.scatters.merge(next.scatters);
  last.writes.merge(next.writes);
  last.uses.merge(next.uses);
  last.placed.merge(next.placed);
  if (around) {
    last.overlaps = true;
    last.rims = static_cast<int>(around->size());
    margins[item.value] = *around;
  }
  note_effects(item);
}

}  // namespace ly::distribute
