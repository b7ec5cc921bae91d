// Arithmetic hands a NaN or an infinity on, so few values need a test: those that leave a stretch
// of straight code, or go into an operation that could hide one. Their sum gets one comparison. If
// it is not finite, a rare branch computes the stretch again and finds the first fault, if any.
// A loop that only reads and adds up is likewise tested afterwards, and then run again.
//
// The compiler computes both sides of a cheap condition, and so do derivatives. An operation
// therefore counts only where a `select`, an `and` or an `or` lets its value through.

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "analysis/effects.h"
#include "analysis/reductions.h"
#include "debug/checks.h"
#include "debug/faults.h"
#include "debug/marks.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "support/format.h"

namespace ly::debug {
namespace {

using namespace ir;

bool is_operation(const Inst& inst) { return has(inst.op, Pure) && inst.results.empty(); }

/// Whether its first operand decides if operand `k` matters.
bool is_optional(const Inst& inst, std::size_t k) {
  const bool is_logical =
      inst.type == Scalar::u1 && (inst.op == Op::bit_and || inst.op == Op::bit_or);
  return k != 0 && (inst.op == Op::select || is_logical);
}

/// Finds the operations that count whenever they run. The others count where they are used.
class Certainty {
 public:
  explicit Certainty(const Kernel& kernel)
      : k_(kernel),
        is_derivative_(kernel.name.ends_with(".grad") || kernel.name.ends_with(".dual")),
        is_optional_(kernel),
        is_certain_(kernel) {
    visit(kernel.body);
    for (const Function& function : kernel.functions) visit(function.body);
  }

  bool is_certain(Value v) const { return is_certain_[v]; }
  /// As `x != x`, by which a derivative discards a NaN.
  bool ignores_operands(const Inst& inst) const {
    return is_derivative_ && inst.op == Op::ne && Binary{inst}.lhs() == Binary{inst}.rhs();
  }

 private:
  void visit(const Block& block) {
    for (const Value yielded : block.yields) uses_.emplace(yielded, &block);
    for (const Value v : block.body | std::views::reverse) {
      const Inst& inst = k_[v];
      for (const Block& region : inst.regions) visit(region);
      const bool counts = !is_operation(inst) || uses_.contains({v, &block}) || !is_optional_[v];
      is_certain_[v] = counts;
      for (std::size_t k = 0; k < inst.args.size(); ++k) {
        if (counts && !is_optional(inst, k) && !ignores_operands(inst)) {
          uses_.emplace(inst.args[k], &block);
        } else {
          is_optional_[inst.args[k]] = true;
        }
      }
    }
  }

  const Kernel& k_;
  bool is_derivative_;
  std::set<std::pair<Value, const Block*>> uses_;  // Those that count whenever the block runs.
  ValueMap<bool> is_optional_;
  ValueMap<bool> is_certain_;
};

/// What a `while` computes for an iteration that never comes is discarded, as is the last square of
/// a power.
class LastValueDiscarder : public Rewriter {
 public:
  explicit LastValueDiscarder(const Kernel& kernel)
      : Rewriter(kernel), uses_(analysis::count_uses(kernel)) {}

 private:
  void rewrite(Value v) override {
    const Inst* outer = std::exchange(construct_, &old[v]);
    copy(v);
    construct_ = outer;
  }

  Values rewrite_body(const Block& block) override {
    Values yields = Rewriter::rewrite_body(block);
    if (construct_ == nullptr || construct_->op != Op::while_) return yields;
    const Loop loop{*construct_};
    for (std::size_t k = 0; k < loop.carried().size(); ++k) {
      if (uses_[construct_->results[k]] != 0 || !is_float(old.type(loop.carried()[k]).scalar))
        continue;
      yields[k + 1] = b.select(map(loop.continues()), yields[k + 1], map(loop.carried()[k]));
    }
    return yields;
  }

  ValueMap<std::uint32_t> uses_;
  const Inst* construct_ = nullptr;
};

class NanChecker : public Rewriter {
 public:
  NanChecker(const Kernel& kernel, const Notes& notes)
      : Rewriter(kernel), notes_(notes), certainty_(kernel) {}

 private:
  /// Operations in the order of their making, which puts operands first.
  using Operations = std::set<Value>;
  using PerOperation = std::map<Value, Value>;

  bool is_suspect(Value v) const {
    return can_fault(old, old[v]) && !notes_.allow_nan.contains(old[v].location);
  }

  bool is_uncertain(Value v) const { return is_operation(old[v]) && !certainty_.is_certain(v); }

  /// Those that are due, and the uncertain ones that they are made of.
  Operations stretch_of(const Operations& due) const {
    Operations all = due;
    for (Values open(due.begin(), due.end()); !open.empty();) {
      const Inst& inst = old[open.back()];
      open.pop_back();
      if (certainty_.ignores_operands(inst)) continue;
      for (const Value arg : inst.args) {
        if (is_uncertain(arg) && all.insert(arg).second) open.push_back(arg);
      }
    }
    return all;
  }

  /// When operand `k` matters, if the operation does when `matters`.
  Value reaches(Value matters, const Inst& inst, std::size_t k) {
    if (certainty_.ignores_operands(inst)) return b.boolean(false);
    if (!is_optional(inst, k)) return matters;
    const Value first = map(inst.args.front());
    return b.bit_and(matters, k == 2 || inst.op == Op::bit_or ? b.bit_not(first) : first);
  }

  PerOperation when_each_matters(const Operations& stretch, const Operations& due) {
    PerOperation matters;
    for (const Value v : stretch) matters[v] = b.boolean(due.contains(v));
    for (const Value v : stretch | std::views::reverse) {
      for (std::size_t k = 0; k < old[v].args.size(); ++k) {
        const auto operand = matters.find(old[v].args[k]);
        if (operand == matters.end() || due.contains(operand->first)) continue;
        operand->second = b.bit_or(operand->second, reaches(matters[v], old[v], k));
      }
    }
    return matters;
  }

  /// Values of which one is not finite if there has been a fault.
  Values witnesses(const Operations& stretch, const Operations& due) {
    const PerOperation matters = when_each_matters(stretch, due);
    Operations tainted;
    Operations covered;
    std::set<Value> found;
    for (const Value v : stretch) {
      const Inst& inst = old[v];
      if (is_suspect(v)) tainted.insert(v);
      for (std::size_t k = 0; k < inst.args.size(); ++k) {
        const Value arg = inst.args[k];
        if (!tainted.contains(arg)) continue;
        if (passes_on(old, inst, k)) {
          tainted.insert(v);
          if (due.contains(v) && !is_optional(inst, k)) covered.insert(arg);
        } else if (!due.contains(arg)) {
          found.insert(
              b.select(reaches(matters.at(v), inst, k), map(arg), b.real(old.type(arg), 0)));
        }
      }
    }
    for (const Value v : due) {
      if (tainted.contains(v) && !covered.contains(v) && !totals_.contains(v)) found.insert(map(v));
    }
    return {found.begin(), found.end()};
  }

  Value any_is_not_finite(const Values& values) {
    std::map<Scalar, Value> sums;
    for (const Value value : values) {
      const Value term = b.cast(std::max(b.type(value).scalar, Scalar::f32), value);
      Value& sum = sums[b.type(term).scalar];
      sum = sum ? b.add(sum, term) : term;
    }
    Value any = b.boolean(false);
    for (const auto& [type, sum] : sums) {
      any = b.bit_or(any, b.bit_not(b.lt(b.unary(Op::abs, sum), b.real(type, INFINITY))));
    }
    return any;
  }

  /// Cheap operations are made again, so that the usual path need keep no registers for them, and
  /// may still fuse its products. The flag tells them from the originals, which would be reused.
  PerOperation compute_again(const Operations& stretch) {
    constexpr int kCheap = 1;
    Operations kept;
    for (const Value v : stretch) {
      if (info(old[v].op).cost > kCheap) kept.insert(old[v].args.begin(), old[v].args.end());
    }
    PerOperation again;
    for (const Value v : stretch) {
      Inst inst = mapped(v);
      if (!is_float(inst.type.scalar) || info(inst.op).cost > kCheap || kept.contains(v)) continue;
      for (std::size_t k = 0; k < inst.args.size(); ++k) inst.args[k] = in(again, old[v].args[k]);
      inst.flags |= Unlikely;
      again[v] = b.emit(std::move(inst));
    }
    return again;
  }

  Value in(const PerOperation& again, Value v) {
    const auto found = again.find(v);
    return found == again.end() ? map(v) : found->second;
  }

  /// Operations of one kind on one line share a report.
  void diagnose(const Operations& stretch, const Operations& due) {
    const PerOperation matters = when_each_matters(stretch, due);
    const PerOperation again = compute_again(stretch);
    const auto is_f64 = [&](Value v) { return old.type(v) == Scalar::f64; };
    const bool has_f64 = std::ranges::any_of(stretch, [&](Value v) {
      return is_suspect(v) && std::ranges::any_of(old[v].args, is_f64);
    });
    const Scalar shown = has_f64 ? Scalar::f64 : Scalar::f32;

    std::map<std::tuple<std::uint32_t, Op, Scalar>, Value> kinds;
    Value first_kind = b.i32(0);
    Value worst = b.i32(0);
    Values first_operands(3, b.real(shown, 0));
    for (const Value v : stretch | std::views::reverse) {
      if (!is_suspect(v) || totals_.contains(v)) continue;
      const Inst& inst = old[v];
      Values operands;
      for (const Value arg : inst.args) operands.push_back(in(again, arg));
      const Value faulted =
          b.bit_and(matters.at(v), has_faulted(b, inst.op, operands, in(again, v)));
      const Value kind =
          kinds.try_emplace({inst.location, inst.op, inst.type.scalar}, v).first->second;
      first_kind = b.select(faulted, b.i32(kind.id), first_kind);
      worst = b.select(faulted, severity(b, in(again, v)), worst);
      for (std::size_t k = 0; k < operands.size(); ++k) {
        first_operands[k] = b.select(faulted, b.cast(shown, operands[k]), first_operands[k]);
      }
    }
    const Value outcome =
        b.select(b.eq(worst, b.i32(2)), b.real(shown, NAN), b.real(shown, INFINITY));
    b.when(
        b.ne(first_kind, b.i32(0)),
        [&] {
          for (const Value kind : kinds | std::views::values) {
            const ValueSpan operands = std::span(first_operands).first(old[kind].args.size());
            b.when(
                b.eq(first_kind, b.i32(kind.id)), [&] { report(old[kind], operands, outcome); },
                Unlikely);
          }
        },
        Unlikely);
  }

  void report(const Inst& inst, ValueSpan operands, Value outcome) {
    const Scalar type = old.type(inst.args.front()).scalar;
    const Scalar shown = b.type(outcome).scalar;
    Message message{.is_failure = true, .where = old.where(inst)};
    message.pieces = spell(inst, shown, type == Scalar::f64 ? "%.17g" : "%.8g");
    Values values;
    for (const Value operand : operands) {  // The sign of a NaN would only confuse.
      values.push_back(b.select(b.ne(operand, operand), b.real(shown, NAN), operand));
    }
    message.pieces.push_back({" makes ", shown, "%g"});
    values.push_back(outcome);
    message.pieces.push_back(
        {strf(" in {}{}", name_of(inst.results.empty() ? inst.type.scalar : type),
              notes_.calls_to(old, inst.location))});
    const char* before = "\n  in the iteration ";
    for (const Inst* mark : iterations_) {
      for (std::size_t k = 0; k < mark->args.size(); ++k) {
        const std::string text =
            strf("{}{} = ", std::exchange(before, ", "), index_name(old, *mark, k));
        message.pieces.push_back({text, old.type(mark->args[k]).scalar, "%d"});
        values.push_back(map(mark->args[k]));
      }
    }
    message.pieces.push_back({"\nIf that is meant, put the line under 'with ti.allow_nan():'"});
    b.location = inst.location;
    b.report(std::move(message), std::move(values));
  }

  void end_stretch() {
    feeds_index_ = false;
    const Operations due = std::exchange(due_, {});
    const Operations stretch = stretch_of(due);
    if (std::ranges::none_of(stretch, [&](Value v) { return is_suspect(v); })) return;
    const std::uint32_t here = b.location;
    b.when(any_is_not_finite(witnesses(stretch, due)), [&] { diagnose(stretch, due); }, Unlikely);
    b.location = here;
  }

  void check_decomposition(const Inst& inst) {
    if (notes_.allow_nan.contains(inst.location)) return;
    const Values operands = map(inst.args);
    const Values results = map(inst.results);
    const Value suspected =
        b.bit_and(any_is_not_finite(results), b.bit_not(any_is_not_finite(operands)));
    const auto explain = [&] {
      const Scalar shown = std::max(b.type(results[0]).scalar, Scalar::f32);
      Values entries;
      for (const Value operand : operands) entries.push_back(b.cast(shown, operand));
      Value sum = b.real(shown, 0);
      for (const Value result : results) sum = b.add(sum, b.cast(shown, result));
      report(inst, entries, b.unary(Op::abs, sum));
    };
    b.when(suspected, explain, Unlikely);
  }

  void need(ValueSpan values) {
    for (const Value v : values) {
      if (is_uncertain(v)) due_.insert(v);
    }
  }

  Values rewrite_body(const Block& block) override {
    const std::vector<const Inst*> outer = iterations_;
    for (const Value v : block.body) visit(v);
    need(block.yields);
    end_stretch();
    iterations_ = outer;
    return map(block.yields);
  }

  /// The mark of a loop that has been unrolled has no end, and is left out.
  void note_iteration(const Inst& mark) {
    if (loop_ == nullptr || loop_->location != mark.location) return;
    const auto is_same = [&](const Inst* each) { return each->location == mark.location; };
    if (std::ranges::any_of(iterations_, is_same)) end_stretch();
    std::erase_if(iterations_, is_same);
    iterations_.push_back(&mark);
  }

  bool can_run_again(const Inst& loop) const {
    bool only_reads = true;
    walk(old, loop.body(), [&](Value, const Inst& inst) {
      only_reads &=
          !has(inst.op, Writes | Convergent) && inst.op != Op::print && inst.op != Op::call;
    });
    return only_reads;
  }

  /// A total that is not finite stays so. Looking at it meanwhile would cost the loop its lanes.
  void rewrite_counted_loop(Value v) {
    const Inst& loop = old[v];
    const auto combines = can_run_again(loop) ? analysis::reductions_of(old, loop) : std::nullopt;
    const Operations outer = totals_;
    Values sums;
    for (std::size_t k = 0; combines && k < combines->size(); ++k) {
      if ((*combines)[k] > Combine::mul || !is_float(old.type(loop.results[k]).scalar)) continue;
      if (!outer.contains(loop.results[k])) sums.push_back(loop.results[k]);
      totals_.merge(analysis::holders_of_total(old, loop, k));
    }
    copy(v);
    totals_ = outer;
    const Values results = map(loop.results);
    const auto run_again = [&] {
      is_running_again_ = true;
      copy(v);
      is_running_again_ = false;
    };
    b.when(any_is_not_finite(map(sums)), run_again, Unlikely);
    bind(loop.results, results);
  }

  void rewrite(Value v) override {
    const Inst& inst = old[v];
    if (is_operation(inst)) {
      if (certainty_.is_certain(v)) due_.insert(v);
      feeds_index_ |= inst.op == Op::cast && !is_float(inst.type.scalar) &&
                      is_float(old.type(inst.args.front()).scalar);
      return copy(v);
    }
    const Mark mark = mark_of(old, inst);
    if (mark == Mark::iteration) note_iteration(inst);
    need(inst.args);
    // A fault must be heard of before what comes of it, such as an index out of range.
    const bool is_decomposition = info(inst.op).signature == Signature::decomposition;
    if (!inst.regions.empty() || inst.op == Op::call || is_decomposition ||
        (inst.op == Op::fail && mark == Mark::none) ||
        (feeds_index_ && axes_to_check(old, inst) != 0)) {
      end_stretch();
    }
    const Inst* outer = std::exchange(loop_, is_loop(inst.op) ? &inst : loop_);
    inst.op == Op::for_ && !is_running_again_ ? rewrite_counted_loop(v) : copy(v);
    loop_ = outer;
    if (is_decomposition) check_decomposition(inst);
  }

  const Notes& notes_;
  Certainty certainty_;
  Operations due_;     // Those that the present stretch is to check.
  Operations totals_;  // Those that are tested after their loop.
  bool is_running_again_ = false;
  bool feeds_index_ = false;
  const Inst* loop_ = nullptr;
  std::vector<const Inst*> iterations_;
};

}  // namespace

void check_nan(Kernel& kernel, const Notes& notes) {
  kernel = LastValueDiscarder(kernel).run();
  kernel = NanChecker(kernel, notes).run();
}

}  // namespace ly::debug
