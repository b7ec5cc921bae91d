#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "analysis/cost.h"
#include "analysis/failures.h"
#include "analysis/lockstep.h"
#include "ir/views.h"
#include "passes/passes.h"
#include "support/format.h"

namespace ly::passes {
namespace {

using namespace ir;
using analysis::Contention;
using analysis::Effects;
using analysis::LoopSummary;
using analysis::Polynomial;
using analysis::Site;

// Beyond these, arithmetic hides the trips to memory, or the prefetchers lose track of the streams.
constexpr std::int64_t kLargestFused = 400;
constexpr std::size_t kMostArrays = 16;
/// Long records are moved by loops, which other work between their parts would unroll.
constexpr std::size_t kMostAccesses = 48;

/// Loops that become one, in program order.
struct Group {
  Values loops;
  Effects effects;
  std::int64_t size = 0;
};

std::set<std::int64_t> arrays_of(const Effects& effects) {
  std::set<std::int64_t> all = effects.reads;
  all.insert(effects.writes.begin(), effects.writes.end());
  return all;
}

class Fuser {
 public:
  explicit Fuser(Kernel& kernel) : k_(kernel), effects_(kernel) {}

  bool run() {
    find_groups(k_.body);
    for (const Values& loops : groups_) merge(loops);
    if (!groups_.empty()) drop_merged(k_.body);
    return !groups_.empty();
  }

 private:
  // Deciding.

  void find_groups(const Block& block) {
    Group group;
    const auto close = [&] {
      if (group.loops.size() > 1) groups_.push_back(group.loops);
      group = {};
    };
    for (const Value v : block.body) {
      const Inst& inst = k_[v];
      if (inst.op != Op::parallel) {
        if (!may_go_first(inst, group)) close();
        if (inst.op == Op::if_) {
          for (const Block& arm : inst.regions) find_groups(arm);
        }
        continue;
      }
      const Group next{{v}, effects_.of(inst.body()), analysis::code_size(k_, inst.body())};
      if (!try_to_join(group, next)) close();
      group.loops.push_back(v);
      group.effects.merge(next.effects);
      group.size += next.size;
    }
    close();
  }

  /// Whether an instruction between two loops may run before the first.
  bool may_go_first(const Inst& inst, const Group& group) const {
    return has(inst.op, Pure) ||
           (inst.op == Op::load && is_plain(k_.array_of(inst)) && !analysis::may_raise(k_, inst) &&
            !effects_.overlaps(group.effects.writes, inst.imm));
  }

  bool try_to_join(const Group& group, const Group& next) {
    const std::set<std::int64_t> before = arrays_of(group.effects);
    const auto is_shared = [&](std::int64_t array) { return before.contains(array); };
    if (std::ranges::none_of(arrays_of(next.effects), is_shared)) return false;
    const std::string reason = why_not(group, next);
    const auto kind = reason.empty() ? Remark::Kind::fused : Remark::Kind::unfused;
    k_.reports.push_back({.where = k_.where(k_[group.loops[0]]),
                          .remarks = {{kind, reason, k_.where(k_[next.loops[0]])}}});
    return reason.empty();
  }

  std::string why_not(const Group& group, const Group& next) {
    const Value last = group.loops.back();
    const Value loop = next.loops[0];
    const SourceLocation& place = k_.where(k_[loop]);
    if (k_[loop].args != k_[last].args || k_[loop].args.empty()) return "their ranges may differ";
    if (k_[loop].imm != k_[last].imm || k_[loop].flags != k_[last].flags ||
        place.loop_lanes != k_.where(k_[last]).loop_lanes || !place.loop_name.empty() ||
        !k_.where(k_[last]).loop_name.empty()) {
      return "ti.loop_config sets them apart";
    }
    std::set<std::int64_t> arrays = arrays_of(group.effects);
    arrays.merge(arrays_of(next.effects));
    std::size_t accesses = summary(loop).accesses.size();
    for (const Value earlier : group.loops) accesses += summary(earlier).accesses.size();
    if (group.size + next.size > kLargestFused || arrays.size() > kMostArrays ||
        accesses > kMostAccesses) {
      return "together they would be too large to gain";
    }
    for (const Value each : {last, loop}) {
      if (std::string reason = why_not_simple(each); !reason.empty()) return reason;
    }
    int failing_line = -1;
    walk(k_, k_[last].body(), [&](Value, const Inst& inst) {
      if (analysis::may_raise(k_, inst)) failing_line = k_.where(inst).line;
    });
    if (failing_line >= 0) return strf("line {} may raise an error first", failing_line);
    for (const Value earlier : group.loops) {
      if (std::string reason = why_dependent(earlier, loop); !reason.empty()) return reason;
    }
    return {};
  }

  static bool is_plain(const Array& array) {
    return array.level < 0 && array.bits.empty() && array.alias_group < 0 && !array.shared &&
           !array.block_local;
  }

  /// What would make the other loop slower, or could tell that the two had been joined.
  std::string why_not_simple(Value loop) {
    const Inst& own = k_[loop];
    const int line = k_.where(own).line;
    bool is_simple = !visits_active_cells(k_, own) && (own.flags & Ordered) == 0;
    walk(k_, own.body(), [&](Value, const Inst& inst) {
      is_simple &= !is_serial_loop(inst) && inst.op != Op::call && !has(inst.op, Convergent) &&
                   info(inst.op).signature != Signature::position &&
                   (!is_array_access(inst) || is_plain(k_.array_of(inst)));
    });
    if (!is_simple) return strf("the loop at line {} is not a plain pass over dense arrays", line);
    const analysis::LockstepPlan plan = analysis::plan_lockstep(summary(loop));
    const auto is_shared = [](const auto& update) { return update.second > Contention::reduction; };
    if (plan.tier != Tier::independent || std::ranges::any_of(plan.contention, is_shared)) {
      return strf("iterations of the loop at line {} may meet", line);
    }
    return {};
  }

  std::string why_dependent(Value first, Value second) {
    for (const Site& x : summary(first).accesses) {
      for (const Site& y : summary(second).accesses) {
        if (k_[x.value].imm != k_[y.value].imm || !(x.writes || y.writes)) continue;
        if (meet_only_in_step(x, summary(first), y, summary(second))) continue;
        return strf("lines {} and {} may reach an element of '{}' in different iterations",
                    k_.where(k_[x.value]).line, k_.where(k_[y.value]).line,
                    k_.array_of(k_[x.value]).name);
      }
    }
    return {};
  }

  /// Whether two accesses reach one element only where their loops' indices are equal.
  bool meet_only_in_step(const Site& x, const LoopSummary& first, const Site& y,
                         const LoopSummary& second) {
    const auto offset = [&](Value index, Value from) {
      return (first.facts.indices.polynomial(index) - Polynomial(from)).constant();
    };
    std::set<std::size_t> equal;
    for (std::size_t axis = 0; axis < x.indices.size(); ++axis) {
      const auto left = k_.integer(x.indices[axis]);
      const auto right = k_.integer(y.indices[axis]);
      if (left && right && left != right) return true;
      for (std::size_t k = 0; k < first.indices.size(); ++k) {
        const auto own = offset(x.indices[axis], first.indices[k]);
        if (own && own == offset(y.indices[axis], second.indices[k])) equal.insert(k);
      }
    }
    return equal.size() == first.indices.size();
  }

  LoopSummary& summary(Value loop) {
    if (!facts_) facts_.emplace(k_);
    return summaries_.try_emplace(loop, *facts_, loop).first->second;
  }

  // Rewriting. The fused loop takes the last one's place, after all that came between them.

  void merge(const Values& loops) {
    Inst fused = k_[loops[0]];
    for (const Value loop : std::span(loops).subspan(1)) {
      Block& body = k_[loop].body();
      const auto rename = [&](Values& values) {
        for (std::size_t k = 0; k < body.params.size(); ++k) {
          std::ranges::replace(values, body.params[k], fused.body().params[k]);
        }
      };
      walk(k_, body, [&](Value, Inst& inst) {
        rename(inst.args);
        for (Block& region : inst.regions) rename(region.yields);
      });
      fused.body().body.insert(fused.body().body.end(), body.body.begin(), body.body.end());
    }
    merged_.insert(loops.begin(), loops.end() - 1);
    k_[loops.back()] = std::move(fused);
  }

  void drop_merged(Block& block) {
    std::erase_if(block.body, [&](Value v) { return merged_.contains(v); });
    for (const Value v : block.body) {
      if (k_[v].op != Op::if_) continue;
      for (Block& arm : k_[v].regions) drop_merged(arm);
    }
  }

  Kernel& k_;
  analysis::EffectTable effects_;
  std::optional<analysis::Facts> facts_;
  std::map<Value, LoopSummary> summaries_;
  std::vector<Values> groups_;
  std::set<Value> merged_;
};

}  // namespace

void fuse_loops(Kernel& kernel) {
  if (!Fuser(kernel).run()) return;
  simplify(kernel);  // Equal indices become one value.
  forward_memory(kernel);
  remove_dead_code(kernel);
}

}  // namespace ly::passes
