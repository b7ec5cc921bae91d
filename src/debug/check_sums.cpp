// An atomic whose old value is used can be neither a reduction nor a private copy. Sums that want
// to be are left alone: a loop only notes the largest of their terms. Small terms cannot overflow
// any sum, since rounding swallows them first, so the array is searched only after a large one.

#include <cmath>
#include <map>
#include <optional>

#include "analysis/lockstep.h"
#include "debug/checks.h"
#include "debug/faults.h"
#include "debug/marks.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "support/format.h"

namespace ly::debug {
namespace {

using namespace ir;

/// Of a sparse field, most of whose cells need not exist.
constexpr double kMostCellsToSearch = 1 << 28;

/// Even 2^32 such terms are less than half a step of the largest number.
double largest_harmless(Scalar type) { return std::ldexp(1, type == Scalar::f32 ? 70 : 937); }

/// The leading 32 of `magnitude_bits`.
Value size_of(Builder& b, Value x) {
  const Value bits = magnitude_bits(b, x);
  if (b.type(bits) == Scalar::i32) return bits;
  return b.cast(Scalar::i32, b.binary(Op::shr, bits, b.i64(32)));
}

bool can_be_searched(const Array& array) {
  double cells = 1;
  for (const Axis& axis : array.axes) cells *= static_cast<double>(axis.extent.value);
  return array.level < 0 || cells <= kMostCellsToSearch;
}

class SumChecker : public Rewriter {
 public:
  SumChecker(const Kernel& kernel, const Notes& notes)
      : Rewriter(kernel), notes_(notes), facts_(kernel) {}

 private:
  /// An array, and the location of the atomics that add to it.
  using Sum = std::pair<std::int64_t, std::uint32_t>;

  bool is_suspect(const Inst& inst) const {
    return inst.op == Op::atomic && is_float(inst.type.scalar) && inst.combine <= Combine::mul &&
           !notes_.allow_nan.contains(inst.location);
  }

  void choose_deferred(Value loop) {
    std::set<Value> alone;  // These become a load, a sum and a store anyway.
    if (old[loop].op == Op::parallel) {
      analysis::LoopSummary summary(facts_, loop);
      const analysis::LockstepPlan plan = analysis::plan_lockstep(summary);
      for (const analysis::Site& site : summary.accesses) {
        if (!site.in_inner_loop && plan.uncontended.contains(site.value)) alone.insert(site.value);
      }
    }
    walk(old, old[loop].body(), [&](Value v, const Inst& inst) {
      if (!is_suspect(inst) || inst.combine != Combine::add || inst.type == Scalar::f16 ||
          facts_.uses[v] != 0 || alone.contains(v) || old.array_of(inst).shared) {
        return;
      }
      deferred_.insert(v);
      if (!can_be_searched(old.array_of(inst))) return;
      const auto [peak, is_new] = peaks_.try_emplace({inst.imm, inst.location});
      if (is_new) peak->second = out.add_scratch_array("largest term", Scalar::i32, 1);
    });
  }

  void search(const Sum& sum, Value peak, Values& indices) {
    const Array& array = old.arrays[static_cast<std::size_t>(sum.first)];
    if (indices.size() < array.axes.size()) {
      const Axis& axis = array.axes[indices.size()];
      const Value end = b.add(b.i64(axis.first), b.quantity(Scalar::i64, axis.extent));
      indices.push_back(b.open({Scalar::i64})[0]);
      search(sum, peak, indices);
      indices.pop_back();
      b.for_({b.i64(axis.first), end, b.i64(1)}, b.close({b.boolean(true)}));
      return;
    }
    Message message{.is_failure = true, .where = old.locations[sum.second]};
    message.pieces.push_back({strf("the sum in '{}'", array.name)});
    for (std::size_t k = 0; k < indices.size(); ++k) {
      message.pieces.push_back({k == 0 ? " at [" : ", ", Scalar::i64, "%d"});
    }
    message.pieces.push_back({indices.empty() ? " makes " : "] makes ", array.element, "%g"});
    message.pieces.push_back({strf(" in {}, of terms that several iterations add{}",
                                   name_of(array.element), notes_.calls_to(old, sum.second))});
    const Value total = b.load(static_cast<int>(sum.first), indices);
    const Value excused =
        b.cast(Scalar::i32, b.eq(peak, size_of(b, b.real(array.element, INFINITY))));
    Values values = indices;
    values.push_back(b.unary(Op::abs, total));
    b.when(b.lt(excused, severity(b, total)), [&] { b.report(message, values); }, Unlikely);
  }

  void rewrite_outermost_loop(Value v) {
    choose_deferred(v);
    for (const auto& entry : peaks_) b.store(entry.second, {b.i32(0)}, b.i32(0));
    is_in_loop_ = true;
    copy(v);
    is_in_loop_ = false;
    for (const auto& [sum, array] : std::exchange(peaks_, {})) {
      const Scalar type = old.arrays[static_cast<std::size_t>(sum.first)].element;
      const Value peak = b.load(array, {b.i32(0)});
      const Value is_large = b.bit_and(b.le(size_of(b, b.real(type, largest_harmless(type))), peak),
                                       b.le(peak, size_of(b, b.real(type, INFINITY))));
      Values indices;
      b.when(is_large, [&] { search(sum, peak, indices); }, Unlikely);
    }
  }

  void rewrite_function(std::size_t index) override {
    is_in_loop_ = true;  // Perhaps in the caller's.
    Rewriter::rewrite_function(index);
    is_in_loop_ = false;
  }

  Values rewrite_body(const Block& block) override {
    std::map<int, Value> outer = std::exchange(largest_, {});
    Values yields = Rewriter::rewrite_body(block);
    for (const auto& [array, size] : largest_) b.atomic(Combine::max, array, {b.i32(0)}, size);
    largest_ = std::move(outer);
    return yields;
  }

  void rewrite(Value v) override {
    const Inst& inst = old[v];
    if (is_loop(inst.op) && !is_in_loop_) return rewrite_outermost_loop(v);
    copy(v);
    if (!is_suspect(inst)) return;
    const Value term = map(ElementAccess{inst}.value());
    if (!deferred_.contains(v)) return mark_use(b, b.binary(op_of(inst.combine), map(v), term));
    if (const auto peak = peaks_.find({inst.imm, inst.location}); peak != peaks_.end()) {
      Value& largest = largest_[peak->second];
      largest = largest ? b.max(largest, size_of(b, term)) : size_of(b, term);
    }
  }

  const Notes& notes_;
  analysis::Facts facts_;
  bool is_in_loop_ = false;
  std::set<Value> deferred_;
  std::map<Sum, int> peaks_;      // The array that holds the size of each one's largest term.
  std::map<int, Value> largest_;  // Of the present block, by that array.
};

}  // namespace

void check_sums(Kernel& kernel, const Notes& notes) { kernel = SumChecker(kernel, notes).run(); }

}  // namespace ly::debug
