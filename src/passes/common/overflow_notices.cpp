#include "passes/common/overflow_notices.h"

#include <algorithm>
#include <map>

#include "analysis/cost.h"
#include "analysis/lockstep.h"
#include "analysis/reductions.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/passes.h"
#include "support/format.h"

namespace ly::passes {
namespace {

using namespace ir;

/// A shorter loop gains less than the loops round it would take.
constexpr std::int64_t kLongLoop = 1024;
constexpr std::int64_t kLongInnerLoop = 8;

bool is_printed_notice(const Message& message) { return message.is_notice && !message.is_failure; }

/// The notice that is all of a branch, or null.
const Inst* notice_in(const Kernel& k, const Inst& branch) {
  if (branch.op != Op::if_ || (branch.flags & Unlikely) == 0 ||
      If{branch}.then().body.size() != 1) {
    return nullptr;
  }
  const Inst& only = k[If{branch}.then().body.front()];
  const bool is_notice =
      only.op == Op::fail && is_printed_notice(k.messages[static_cast<std::size_t>(only.imm)]);
  return is_notice ? &only : nullptr;
}

/// `-=` adds the negative, which in an unsigned type is a large number.
bool subtracts_unsigned(const Kernel& k, const Inst& atomic) {
  const Inst& term = k[ElementAccess{atomic}.value()];
  const bool is_large = term.op == Op::constant &&
                        static_cast<Bits>(term.imm) >> (bit_width(term.type.scalar) - 1) != 0;
  return !is_signed_integer(term.type.scalar) && (term.op == Op::neg || is_large);
}

class TotalChecker : public Rewriter {
 public:
  TotalChecker(const Kernel& kernel, const Kernel& bare) : Rewriter(kernel), facts_(bare) {}

 private:
  struct Total {
    std::uint32_t location = 0;
    int excess = 0;  ///< A scratch array: the old total and the terms, less the new total.
  };
  using Totals = std::map<std::int64_t, Total>;  // By array.

  Totals totals_of(Value loop) {
    analysis::LoopSummary summary(facts_, loop);
    const analysis::LockstepPlan plan = analysis::plan_lockstep(summary);
    const auto is_term = [&](Value v) {
      const Inst& inst = old[v];
      if (inst.op != Op::atomic || inst.combine != Combine::add || !is_integer(inst.type.scalar) ||
          inst.type == Scalar::u1 || may_be_dropped(old, inst) || subtracts_unsigned(old, inst)) {
        return false;
      }
      const Array& array = old.array_of(inst);
      const analysis::Contention contention = plan.contention.at(v);
      return array.level < 0 && array.role == Role::data && array.bits.empty() &&
             (contention == analysis::Contention::reduction ||
              contention == analysis::Contention::scatter);
    };
    Totals totals;
    for (const analysis::Site& site : summary.accesses) {
      if (is_term(site.value))
        totals.try_emplace(old[site.value].imm, Total{old[site.value].location});
    }
    for (const analysis::Site& site : summary.accesses) {
      if (site.writes && !is_term(site.value)) totals.erase(old[site.value].imm);
    }
    return totals;
  }

  /// Of 64 bits the low half is left out, so its carries make a small excess.
  Value widened(Value x) {
    const Type type = b.type(x);
    return b.cast(Scalar::i64,
                  bit_width(type.scalar) < 64 ? x : b.binary(Op::shr, x, b.integer(type, 32)));
  }

  void add_to(const Total& total, Value term) {
    b.atomic(Combine::add, total.excess, {b.i32(0)}, term);
  }

  void add_elements(std::int64_t number, const Total& total, std::int64_t sign) {
    const Array& array = old.arrays[static_cast<std::size_t>(number)];
    const Scalar type = array.wide ? Scalar::i64 : Scalar::i32;
    Values bounds;
    for (const Axis& axis : array.axes) {
      const Value first = b.integer(type, axis.first);
      bounds.insert(bounds.end(), {first, b.add(first, b.quantity(type, axis.extent))});
    }
    const auto add = [&](Values indices) {
      add_to(total,
             b.mul(widened(b.load(static_cast<int>(number), std::move(indices))), b.i64(sign)));
    };
    if (bounds.empty()) return add({});
    add(b.open(std::vector<Type>(array.axes.size(), type)));
    b.parallel(std::move(bounds), b.close());
  }

  void notice_when(Value condition, Scalar type, const std::string& sum, std::uint32_t location) {
    const SourceLocation& where = old.locations[location];
    const std::string text = strf("{} overflow in {} (kernel '{}', {}:{})\n", name_of(type), sum,
                                  old.name, where.file, where.line);
    b.when(condition, [&] { b.report({.pieces = {{text}}, .is_notice = true}, {}); }, Unlikely);
  }

  void emit_with_totals(Value loop, Totals& totals, Value iterations) {
    for (auto& [array, total] : totals) {
      total.excess = out.add_scratch_array("excess", Scalar::i64, 1);
      b.store(total.excess, {b.i32(0)}, b.i64(0));
      add_elements(array, total, 1);
    }
    totals_ = &totals;
    for (const Value v : old[loop].body().body) {
      if (!is_term(v) || visits_active_cells(old, old[loop])) continue;
      const Value term = ElementAccess{old[v]}.value();
      if (facts_.positions.is_inside(term, loop)) continue;
      add_to(totals.at(old[v].imm), b.mul(widened(map(term)), iterations));
      counted_.insert(v);
    }
    copy_with_own_variables(loop);
    totals_ = nullptr;
    for (const auto& [number, total] : totals) {
      add_elements(number, total, -1);
      const Array& array = old.arrays[static_cast<std::size_t>(number)];
      const Value carries = b.i64(bit_width(array.element) < 64 ? 0 : INT32_MAX);
      const Value excess = b.unary(Op::abs, b.load(total.excess, {b.i32(0)}));
      notice_when(b.lt(carries, excess), array.element,
                  strf("the sum of a loop into '{}'", array.name), total.location);
    }
  }

  void copy_with_own_variables(Value loop) {
    walk(old, old[loop].body(), [&](Value, const Inst& inst) {
      if (!is_variable_access(inst)) return;
      const Value var = VariableAccess{inst}.variable();
      bind(var, b.variable(old.type(var), old[var].imm));
    });
    copy(loop);
  }

  void rewrite_loop(Value v) {
    Totals totals = totals_of(v);
    if (totals.empty()) return copy(v);
    const CountedLoop loop{old[v]};
    Value spare = b.i64(1);
    for (std::size_t k = 0; k < loop.axes(); ++k) {
      const Inst& last = old[loop.end(k)];
      const Value end = map(last.op == Op::active_end ? ActiveEnd{last}.end() : loop.end(k));
      const Value length = b.sub(b.cast(Scalar::i64, end), b.cast(Scalar::i64, map(loop.begin(k))));
      spare = b.mul(spare, b.max(length, b.i64(0)));
    }
    const Value iterations = spare;
    for (const auto& entry : totals) {
      Value size = b.i64(1);
      for (const Axis& axis : old.arrays[static_cast<std::size_t>(entry.first)].axes) {
        size = b.mul(size, b.quantity(Scalar::i64, axis.extent));
      }
      spare = b.sub(spare, size);
    }
    const auto with_totals = [&] {
      emit_with_totals(v, totals, iterations);
      return Values{};
    };
    const auto with_notices = [&] {
      copy_with_own_variables(v);
      return Values{};
    };
    b.if_(b.le(b.i64(kLongLoop), spare), with_totals, with_notices);
  }

  void add_exactly(const Inst& step, Value exact) {
    const Binary sides{step};
    const Value term = holders_.contains(sides.lhs()) ? sides.rhs() : sides.lhs();
    b.set(exact, b.binary(step.op, b.get(exact), widened(map(term))));
  }

  /// A variable that a loop only adds to gets a twin of 64 bits.
  void rewrite_counted_loop(Value v) {
    const Kernel& bare = facts_.kernel;
    const Inst& loop = bare[v];
    const bool is_short =
        analysis::trip_count(old, old[v]).value_or(kLongInnerLoop) < kLongInnerLoop;
    // Its carried values are others if some served only a notice, or the whole loop did.
    const bool is_same = loop.results == old[v].results && !loop.results.empty() &&
                         facts_.uses[loop.results.front()] != 0;
    const auto combines = is_short || !is_same ? std::nullopt : analysis::reductions_of(bare, loop);
    const auto outer = std::pair(holders_, steps_);
    std::vector<std::tuple<Value, Value, std::uint32_t>> twins;
    for (std::size_t k = 0; combines && k < combines->size(); ++k) {
      const Scalar type = old.type(loop.results[k]).scalar;
      if ((*combines)[k] != Combine::add || !is_signed_integer(type) || bit_width(type) == 64 ||
          holders_.contains(loop.results[k]))
        continue;
      std::set<Value> holders = analysis::holders_of_total(bare, loop, k);
      if (std::ranges::any_of(holders, [&](Value each) { return old[each].op == Op::select; }))
        continue;
      const Value exact = b.variable(Scalar::i64);
      b.set(exact, widened(map(Loop{loop}.initial()[k])));
      std::uint32_t location = loop.location;
      for (const Value each : holders) {
        if (!has(old[each].op, Pure)) continue;
        steps_[each] = exact;
        location = old[each].location;
      }
      holders_.merge(holders);
      twins.emplace_back(loop.results[k], exact, location);
    }
    copy(v);
    std::tie(holders_, steps_) = outer;
    for (const auto& [result, exact, location] : twins) {
      notice_when(b.ne(widened(map(result)), b.get(exact)), old.type(result).scalar,
                  "the sum of a loop", location);
    }
  }

  bool is_term(Value v) const {
    return totals_ != nullptr && old[v].op == Op::atomic && totals_->contains(old[v].imm);
  }

  void rewrite(Value v) override {
    const Inst& inst = old[v];
    if (inst.op == Op::parallel && (inst.flags & Ordered) == 0) return rewrite_loop(v);
    if (inst.op == Op::for_) return rewrite_counted_loop(v);
    const Inst* notice = notice_in(old, inst);
    const auto is_total = [&](Value arg) { return holders_.contains(arg); };
    if (notice != nullptr && !notice->args.empty() &&
        (is_term(notice->args.front()) || std::ranges::any_of(notice->args, is_total)))
      return;
    copy(v);
    if (const auto step = steps_.find(v); step != steps_.end()) add_exactly(inst, step->second);
    if (is_term(v) && !counted_.contains(v))
      add_to(totals_->at(inst.imm), widened(map(ElementAccess{inst}.value())));
  }

  analysis::Facts facts_;
  const Totals* totals_ = nullptr;
  std::set<Value> counted_;       // The atomics whose terms have all been added before their loop.
  std::set<Value> holders_;       // Of the variables that have twins.
  std::map<Value, Value> steps_;  // The twin that each of their sums goes to.
};

}  // namespace

std::optional<Kernel> without_overflow_notices(const Kernel& kernel) {
  if (std::ranges::none_of(kernel.messages, is_printed_notice)) return std::nullopt;
  Kernel bare = kernel;
  for (Inst& inst : bare.insts) {
    for (Block& region : inst.regions) {
      std::erase_if(region.body, [&](Value v) { return notice_in(kernel, kernel[v]) != nullptr; });
    }
  }
  remove_dead_code(bare);
  return bare;
}

void check_totals(Kernel& kernel) {
  const std::optional<Kernel> bare = without_overflow_notices(kernel);
  if (!bare) return;
  kernel = TotalChecker(kernel, *bare).run();
  promote_variables(kernel);
  simplify(kernel);
}

}  // namespace ly::passes
