#include "distribute/distribute.h"

#include <cstdint>
#include <map>
#include <set>
#include <utility>

#include "distribute/agreement.h"
#include "distribute/loops.h"
#include "distribute/stager.h"
#include "distribute/staleness.h"
#include "ir/views.h"

namespace ly::distribute {
namespace {

/// Iterations that read what others write have an order on one process, which a cut breaks.
void judge_races(frontend::Emitter& e, const Outline& outline, Forms& forms) {
  std::map<std::pair<int, int>, std::map<Race, ir::Value>> races;  // By item and store.
  for (const ir::Value v : outline.order) {
    if (outline.field_of(v) == nullptr || outline.kernel[v].op != ir::Op::load) continue;
    for (const Race race : races_of(v, outline, forms)) {
      races[{outline.item_of(v), outline.store_number(v)}].try_emplace(race, v);
    }
  }
  for (const auto& [where, reads] : races) {
    if (!reads.contains(Race::with_earlier)) continue;  // In order, it reads old values too.
    const ir::Value v = reads.at(Race::with_earlier);
    const std::string& name = outline.field_of(v)->name;
    const bool is_unordered = (outline.kernel[outline.nest_of(v)].flags & ir::Fast) != 0;
    if (!reads.contains(Race::with_later) && !is_unordered) {
      outline.refuse(v, strf("each iteration reads a cell of {} that an earlier one writes, along "
                             "an axis that is cut; leave that axis whole with ranks=",
                             name));
    }
    e.ir().location = outline.kernel[v].location;
    e.warn(
        strf("this reads cells of {} that other iterations write, so the result will depend on "
             "the number of ranks; write to another field, or update red and black cells in turn",
             name));
  }
}

std::set<std::int64_t> find_given_totals(const Outline& outline, const Totals& totals,
                                         const Steps& steps) {
  const std::size_t first_merge = steps.merges.empty() ? SIZE_MAX : steps.merges.begin()->first;
  std::set<std::int64_t> arrays;
  for (std::size_t number = 0; number < outline.items.size(); ++number) {
    for (const ir::Value v : outline.items[number].reached) {
      const ir::Inst& inst = outline.kernel[v];
      if (!ir::is_array_access(inst) || !ir::has(inst.op, ir::Writes)) continue;
      if (outline.is_distributed(v)) continue;
      if (number >= first_merge || totals.terms.contains(v)) arrays.insert(inst.imm);
    }
  }
  return arrays;
}

}  // namespace

Plan distribute(frontend::Emitter& e, Distribution distribution, const Parameters& parameters,
                ir::Values& markers) {
  const ParticleLoops particle_loops = sort_loops(e.kernel(), distribution);
  const Outline outline(e.kernel(), distribution);
  Forms forms(outline);
  const Demands demands(outline, forms);
  judge_races(e, outline, forms);
  Stencils stencils(outline, forms, demands);
  const Steps steps(outline, demands, stencils);

  Plan plan;
  plan.steps = steps.steps;
  plan.agreement = find_agreement(outline, demands);
  plan.widths = stencils.widths();
  plan.given_totals = find_given_totals(outline, demands.totals(), steps);
  plan.leaves_parts = distribution.asks_ownership || demands.totals().leaves_parts;
  Stager stager({outline, forms, demands, stencils, steps, particle_loops},
                e.options().check_bounds, parameters, plan);
  ir::Kernel staged = stager.run();
  for (ir::Value& marker : markers) marker = stager.reads_of_variables[marker];
  e.kernel() = std::move(staged);
  return plan;
}

}  // namespace ly::distribute
