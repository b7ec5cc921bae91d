#include "passes/cpu/schedule/refills.h"

#include <algorithm>
#include <functional>
#include <ranges>

#include "ir/views.h"

namespace ly::passes {

using namespace ir;

Refills::Refills(analysis::LoopSummary& loop, Value index)
    : loop_(loop), k_(loop.facts.kernel), differing_{index} {
  const Block& body = k_[loop.loop].body();
  const std::set<std::int64_t> written = loop.facts.effects.of(body).writes;
  walk(k_, body, [&](Value v, const Inst& inst) {
    const bool repeats =
        has(inst.op, Pure) || (inst.op == Op::load && k_.array_of(inst).level < 0 &&
                               !loop.facts.effects.overlaps(written, inst.imm));
    if (!repeats || !std::ranges::all_of(inst.args, [&](Value arg) { return is_shared(arg); })) {
      differing_.insert(v);
    }
    differing_.insert(inst.results.begin(), inst.results.end());
    for (const Block& region : inst.regions) {
      differing_.insert(region.params.begin(), region.params.end());
    }
    // The iterations that are still in a loop have made equally many rounds.
    if (inst.op == Op::for_ && loop.is_invariant(For{inst}.begin()) &&
        loop.is_invariant(For{inst}.step())) {
      differing_.erase(For{inst}.index());
    }
    if (is_variable_access(inst) && inst.op != Op::get) {
      variables_.insert(VariableAccess{inst}.variable());
    }
  });
}

bool Refills::may_cut(Value construct) const {
  const analysis::Positions& positions = loop_.facts.positions;
  const auto is_in_region = [&](Value var) {
    return std::ranges::any_of(k_[construct].regions, [&](const Block& region) {
      return !region.body.empty() && analysis::Span{positions[region.body.front()].first,
                                                    positions[region.body.back()].last}
                                         .contains(positions[var]);
    });
  };
  return std::ranges::all_of(variables_, [&](Value var) {
    return !positions[var].overlaps(positions[construct]) || is_in_region(var);
  });
}

void Refills::cut_at(const std::set<Value>& constructs) {
  entries_.clear();
  exits_.clear();
  bytes_ = 0;
  find_stops(k_[loop_.loop].body(), {}, constructs);
}

void Refills::note_use(Value v, Needs& needs) const {
  if (k_[v].op != Op::var && !loop_.is_invariant(v)) needs.insert(v);
}

// From what is needed after an instruction to what is needed before it.
void Refills::note_uses(Value v, Needs& needs) const {
  const Inst& inst = k_[v];
  needs.erase(v);
  for (const Value result : inst.results) needs.erase(result);
  for_each_use(k_, Block{.body = {v}}, [&](Value used) {
    if (!loop_.facts.positions.is_inside(used, v)) note_use(used, needs);
  });
}

Refills::Needs Refills::find_stops(const Block& block, Needs later,
                                   const std::set<Value>& constructs) {
  for (const Value yielded : block.yields) note_use(yielded, later);
  for (const Value v : block.body | std::views::reverse) {
    const Inst& inst = k_[v];
    if (constructs.contains(v)) {
      exits_[v] = stop_for(later);
      Needs throughout = later;
      for (const Value result : inst.results) throughout.erase(result);
      if (is_serial_loop(inst)) {  // The next round needs all that this one does.
        for_each_use(k_, inst.body(), [&](Value used) {
          if (!loop_.facts.positions.is_inside(used, v)) note_use(used, throughout);
        });
      }
      if (inst.op == Op::for_) {
        const For counted{inst};
        for (const Value part : {counted.index(), counted.end(), counted.step()}) {
          note_use(part, throughout);
        }
      }
      for (const Block& region : inst.regions) {
        entries_[&region] = stop_for(find_stops(region, throughout, constructs));
      }
    }
    note_uses(v, later);
  }
  return later;
}

Stop Refills::stop_for(const Needs& needs) {
  Stop stop;
  std::set<Value> seen;
  const std::function<void(Value)> remake = [&](Value v) {
    if (loop_.is_invariant(v) || k_[v].op == Op::param || !seen.insert(v).second) return;
    std::ranges::for_each(k_[v].args, remake);
    stop.remade.push_back(v);
  };
  for (const Value v : needs) {
    if (is_shared(v)) {
      remake(v);
    } else {
      stop.columns.push_back(v);
      bytes_ += std::max(byte_size(k_.type(v).scalar), 4);
    }
  }
  return stop;
}

}  // namespace ly::passes
