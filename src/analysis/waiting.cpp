#include "analysis/waiting.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "analysis/dependence.h"

namespace ly::analysis {
namespace {

using namespace ir;

bool may_end_by_data(const Kernel& kernel, const Inst& inst) {
  return (inst.op == Op::while_ || inst.op == Op::for_) &&
         kernel[inst.regions[0].yields[0]].op != Op::constant;
}

bool meets_others(const EffectTable& effects, const Inst& inst,
                  const std::set<std::int64_t>& written) {
  return is_array_access(inst) && (inst.flags & Plain) == 0 && effects.overlaps(written, inst.imm);
}

/// Follows what other threads may have written, through values, variables, memory and control.
class Influence {
 public:
  Influence(const Kernel& kernel, const EffectTable& effects, const std::set<std::int64_t>& written)
      : k_(kernel), effects_(effects), written_(written) {}

  bool reaches_exit_of(const Inst& loop) {
    const Value goes_on = loop.regions[0].yields[0];
    for (std::size_t known = SIZE_MAX; known != count() && !reaches(goes_on);) {
      known = count();
      follow_loop(loop, false);
    }
    return reaches(goes_on);
  }

 private:
  std::size_t count() const { return values_.size() + arrays_.size(); }
  bool reaches(Value v) const { return values_.contains(v); }

  bool reads_news(const Inst& inst) const {
    if (inst.op == Op::call) {
      return std::ranges::any_of(effects_.of_callee(inst).reads, [&](std::int64_t array) {
        return effects_.overlaps(written_, array);
      });
    }
    return is_array_access(inst) && has(inst.op, Reads) &&
           (meets_others(effects_, inst, written_) || arrays_.contains(inst.imm));
  }

  void follow_loop(const Inst& loop, bool is_steered) {
    const Block& body = loop.regions[0];
    follow(body, is_steered);
    const std::size_t counters = body.params.size() - loop.results.size();
    for (std::size_t k = 0; k < loop.results.size(); ++k) {
      if (reaches(body.yields[k + 1])) values_.insert({body.params[counters + k], loop.results[k]});
    }
  }

  /// With `is_steered`, other threads decide whether the block runs, or how often.
  void follow(const Block& block, bool is_steered) {
    for (const Value v : block.body) {
      const Inst& inst = k_[v];
      bool is_reached =
          reads_news(inst) || std::ranges::any_of(inst.args, [&](Value x) { return reaches(x); });
      if (inst.op == Op::while_ || inst.op == Op::for_) {
        const Block& body = inst.regions[0];
        is_reached |= reaches(body.yields[0]);
        if (is_reached) values_.insert(body.params.begin(), body.params.end());
        follow_loop(inst, is_steered || is_reached);
      } else {
        for (const Block& region : inst.regions) {
          follow(region, is_steered || is_reached);
          for (std::size_t k = 0; k < inst.results.size(); ++k) {
            if (reaches(region.yields[k])) values_.insert(inst.results[k]);
          }
        }
      }
      if (is_reached) {
        values_.insert(v);
        values_.insert(inst.results.begin(), inst.results.end());
      }
      if (!has(inst.op, Writes) || !(is_reached || is_steered)) continue;
      if (is_array_access(inst)) {
        arrays_.insert(inst.imm);
      } else {
        values_.insert(inst.args[0]);  // The variable.
      }
    }
  }

  const Kernel& k_;
  const EffectTable& effects_;
  const std::set<std::int64_t>& written_;
  std::set<Value> values_;
  std::set<std::int64_t> arrays_;
};

/// Searches one task.
struct Search {
  const Kernel& kernel;
  const EffectTable& effects;
  std::set<std::int64_t> written;
  std::set<const Inst*>& found;
  std::set<std::pair<std::int64_t, bool>> calls{};

  void visit(const Block& block, bool is_waiting) {
    for (const Value v : block.body) {
      const Inst& inst = kernel[v];
      if (is_waiting && meets_others(effects, inst, written)) found.insert(&inst);
      if (inst.op == Op::call && calls.emplace(inst.imm, is_waiting).second) {
        visit(kernel.functions[static_cast<std::size_t>(inst.imm)].body, is_waiting);
      }
      for (const Block& region : inst.regions) {
        visit(region, is_waiting || may_wait(kernel, effects, inst, written));
      }
    }
  }
};

}  // namespace

bool may_wait(const Kernel& kernel, const EffectTable& effects, const Inst& loop,
              const std::set<std::int64_t>& written) {
  return may_end_by_data(kernel, loop) && Influence(kernel, effects, written).reaches_exit_of(loop);
}

std::set<const Inst*> accesses_while_waiting(const Kernel& kernel) {
  const EffectTable effects(kernel);
  std::set<const Inst*> found;
  for (const Value v : kernel.body.body) {
    if (kernel[v].op == Op::serial) continue;
    const Block& body = kernel[v].regions.back();
    Search{kernel, effects, effects.of(body).writes, found}.visit(body, false);
  }
  return found;
}

std::set<std::int64_t> unshared_arrays(LoopSummary& loop) {
  const Kernel& kernel = loop.facts.kernel;
  bool could_wait = false;
  walk(kernel, kernel[loop.loop].regions[0],
       [&](Value, const Inst& inst) { could_wait |= may_end_by_data(kernel, inst); });
  if (!could_wait) return {};

  std::map<std::int64_t, std::vector<const Site*>> by_array;
  for (const Site& site : loop.accesses) by_array[kernel[site.value].imm].push_back(&site);
  std::set<std::int64_t> unshared;
  for (const auto& [number, sites] : by_array) {
    const Array& array = kernel.arrays[static_cast<std::size_t>(number)];
    const auto is_met = [&](const Site* writer) {
      return writer->writes && std::ranges::any_of(sites, [&](const Site* other) {
               return dependence(loop, *writer, *other).kind > Dependence::Kind::same_iteration;
             });
    };
    const bool is_reached_otherwise = array.alias_group >= 0 || array.role != Role::data ||
                                      loop.through_calls.reads.contains(number) ||
                                      loop.through_calls.writes.contains(number);
    if (!is_reached_otherwise && std::ranges::any_of(sites, &Site::writes) &&
        std::ranges::none_of(sites, is_met)) {
      unshared.insert(number);
    }
  }
  return unshared;
}

}  // namespace ly::analysis
