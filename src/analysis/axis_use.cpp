#include "analysis/axis_use.h"

#include "ir/views.h"

namespace ly::analysis {

using namespace ir;

AxisUse::AxisUse(LoopSummary& loop)
    : loop_(loop),
      k_(loop.facts.kernel),
      written_(loop.facts.effects.of(k_[loop.loop].body()).writes) {
  for (std::size_t axis = 0; axis < loop.indices.size(); ++axis) {
    axes_[loop.indices[axis]] = 1U << axis;
  }
  visit(k_[loop.loop].body());
}

unsigned AxisUse::of(Value v) const {
  if (loop_.is_invariant(v)) return 0;
  const auto known = axes_.find(v);
  return known == axes_.end() ? all() : known->second;
}

void AxisUse::visit(const Block& block) {
  for (const Value v : block.body) {
    const Inst& inst = k_[v];
    unsigned operands = 0;
    for (const Value arg : inst.op == Op::for_ ? For{inst}.bounds() : inst.args)
      operands |= of(arg);
    if (inst.op == Op::for_) axes_[For{inst}.index()] = operands;
    for (const Block& region : inst.regions) visit(region);
    const bool is_fixed_load =
        inst.op == Op::load && !loop_.facts.effects.overlaps(written_, inst.imm);
    if (has(inst.op, Pure) || is_fixed_load) axes_[v] = operands;
    for (std::size_t k = 0; inst.op == Op::if_ && k < inst.results.size(); ++k) {
      axes_[inst.results[k]] =
          operands | of(If{inst}.then().yields[k]) | of(If{inst}.otherwise().yields[k]);
    }
  }
}

unsigned AxisUse::fixed_by_guards(const Site& site) const {
  unsigned fixed = 0;
  for (const Guard& guard : site.guards) {
    if ((k_[guard.comparison].op == Op::eq) != guard.holds) continue;
    for (const Value index : loop_.indices) {
      const Value other = Binary{k_[guard.comparison]}.other(index);
      if (other && (of(other) & of(index)) == 0) fixed |= of(index);
    }
  }
  return fixed;
}

unsigned AxisUse::shared_along(const Site& site) const {
  unsigned distinct = fixed_by_guards(site);
  for (const Value index : site.indices) distinct |= of(index);
  for (const Value index : loop_.indices) {
    if (loop_.range(index).low == loop_.range(index).high) distinct |= of(index);
  }
  return all() & ~distinct;
}

}  // namespace ly::analysis
