// With r = 1 / y and q = x * r, the correction q + (x - q * y) * r is the correctly rounded x / y,
// if its products are fused (Brisebarre, Muller and Raina, "Accelerating correctly rounded
// floating-point division when the divisor is known in advance", 2004). That fails near the top of
// the type's range, where a cold path divides, and for denormal quotients, which fast maths drops.

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "analysis/positions.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "math/term.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;
using math::Term;
using math::Terms;

/// With its share of the test for the cold path.
constexpr std::int64_t kInstructionsPerQuotient = 8;

/// Each division of a group has the same divisor, and none is used before the last.
using Groups = std::map<Value, Values>;  // By the last.

bool is_division(const Inst& inst) {
  return inst.op == Op::div && (inst.flags & Fast) != 0 && inst.type != Scalar::f16;
}

bool is_never_negative(const Kernel& k, Value v, int depth = 4) {
  const Inst& inst = k[v];
  if (inst.op == Op::sqrt || inst.op == Op::abs || k.real(v) > 0.0) return true;
  if (inst.op != Op::mul && inst.op != Op::add) return false;
  const Binary terms{inst};
  if (inst.op == Op::mul && terms.lhs() == terms.rhs()) return true;
  return depth > 0 && is_never_negative(k, terms.lhs(), depth - 1) &&
         is_never_negative(k, terms.rhs(), depth - 1);
}

class Finder {
 public:
  Finder(const Kernel& kernel, const MachineModel& machine)
      : k_(kernel), machine_(machine), positions_(kernel) {
    walk(k_, k_.body, [&](Value v, const Inst& inst) {
      if (inst.op == Op::lanes) search_loop(v);
    });
  }

  Groups groups;

 private:
  /// Calls `visit` on the blocks that a loop's body runs at most once an iteration.
  template <class Visit>
  void each_block(const Block& block, const Visit& visit) const {
    visit(block);
    for (const Value v : block.body) {
      if (k_[v].op != Op::if_ || (k_[v].flags & Unlikely) != 0) continue;
      for (const Block& arm : k_[v].regions) each_block(arm, visit);
    }
  }

  void search_loop(Value loop) {
    // A divider takes longer for a wider register, and the other units do not.
    const int per_division = machine_.instructions_per_division * machine_.vector_bits / 512;
    std::int64_t divider_time = 0;
    std::int64_t other_time = 0;
    each_block(k_[loop].body(), [&](const Block& block) {
      for (const Value v : block.body) {
        if (is_loop(k_[v].op)) search_loop(v);
        if (is_division(k_[v]) || k_[v].op == Op::sqrt) divider_time += per_division;
        other_time += is_division(k_[v]) ? kInstructionsPerQuotient : 1;
      }
    });
    if (divider_time <= other_time) return;
    each_block(k_[loop].body(), [&](const Block& block) { search_block(block, loop); });
  }

  void search_block(const Block& block, Value loop) {
    std::map<Value, Values> open;  // By divisor.
    const auto close = [&](const Values& group) {
      const Value divisor = Binary{k_[group[0]]}.rhs();
      if (group.size() > 2 || !positions_.is_inside(divisor, loop)) groups[group.back()] = group;
    };
    const auto note_use = [&](Value used) {
      const auto group = is_division(k_[used]) ? open.find(Binary{k_[used]}.rhs()) : open.end();
      if (group == open.end() || std::ranges::count(group->second, used) == 0) return;
      close(group->second);
      open.erase(group);
    };
    for (const Value v : block.body) {
      const Inst& inst = k_[v];
      std::ranges::for_each(inst.args, note_use);
      for (const Block& region : inst.regions) for_each_use(k_, region, note_use);
      const auto varies = [&](Value arg) { return positions_.is_inside(arg, loop); };
      if (is_division(inst) && std::ranges::any_of(inst.args, varies)) {
        open[Binary{inst}.rhs()].push_back(v);
      }
    }
    for (const auto& entry : open) close(entry.second);
  }

  const Kernel& k_;
  const MachineModel& machine_;
  analysis::Positions positions_;
};

class Sharer : public Rewriter {
 public:
  Sharer(const Kernel& kernel, const Groups& groups)
      : Rewriter(kernel), groups_(groups), is_grouped_(kernel) {
    for (const auto& entry : groups) {
      for (const Value v : entry.second) is_grouped_[v] = true;
    }
  }

 private:
  void divide(const Values& group) {
    const Term y(context_, map(Binary{old[group[0]]}.rhs()));
    const math::Format format(y.type());
    // Scaled up, no remainder underflows. Whatever overflows gives NaN.
    const double scale = std::ldexp(1, 2 * format.fraction_bits + 2);
    const Term divisor = y * scale;
    const Term reciprocal = 1 / divisor;
    const bool is_positive = is_never_negative(out, y.value());
    Terms dividends;
    Terms quotients;
    for (const Value v : group) {
      const Term x = dividends.emplace_back(context_, map(Binary{old[v]}.lhs())) * scale;
      const Term estimate = x * reciprocal;
      const Term corrected = mul_add(-mul_add(estimate, divisor, -x), reciprocal, estimate);
      quotients.push_back(is_positive ? corrected : copysign(corrected, estimate));  // For a zero.
    }
    const Term total = std::accumulate(quotients.begin() + 1, quotients.end(), quotients[0]);
    const Term is_extreme =
        differ(total, total) | ((is_positive ? divisor : abs(divisor)) > 1 / format.min_normal);
    const auto plainly = [&] {
      for (Term& x : dividends) x = x / y;
      return values_of(dividends);
    };
    bind(group, b.if_(is_extreme.value(), plainly, [&] { return values_of(quotients); }, Unlikely));
  }

  void rewrite(Value v) override {
    if (!is_grouped_[v]) return copy(v);
    if (const auto group = groups_.find(v); group != groups_.end()) divide(group->second);
  }

  const Groups& groups_;
  ValueMap<bool> is_grouped_;
  math::Context context_{b};
};

}  // namespace

void share_reciprocals(Kernel& kernel, const MachineModel& machine) {
  if (std::ranges::none_of(kernel.insts, is_division)) return;
  const Groups groups = Finder(kernel, machine).groups;
  if (!groups.empty()) kernel = Sharer(kernel, groups).run();
}

}  // namespace ly::passes
