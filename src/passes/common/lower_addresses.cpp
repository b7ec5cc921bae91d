#include <map>

#include "analysis/effects.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/emit/axis_offset.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

// With offsets below 2^30, the part that is not constant then still fits in 32 bits.
constexpr std::int64_t kLargestDisplacement = std::int64_t{1} << 28;
constexpr int kDeepestSum = 4;

struct Sum {
  /// Arguments first and then by age, so that what outer loops fix is summed first and hoisted.
  std::map<std::pair<bool, Value>, std::uint64_t> terms;
  std::uint64_t constant = 0;
};

class AddressLowering : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void add(Sum& sum, Value v, std::uint64_t times, int depth = 0) {
    const Inst& inst = out[v];
    if (const auto constant = out.integer(v)) {
      sum.constant += times * static_cast<std::uint64_t>(*constant);
    } else if (inst.op == Op::add && (depth < kDeepestSum || out.integer(Binary{inst}.rhs()))) {
      for (const Value arg : inst.args) add(sum, arg, times, depth + 1);
    } else if (inst.op == Op::mul && out.integer(Binary{inst}.rhs())) {
      const auto factor = static_cast<std::uint64_t>(out.integer(Binary{inst}.rhs()).value_or(0));
      add(sum, Binary{inst}.lhs(), times * factor, depth + 1);
    } else {
      sum.terms[{!has(inst.op, Floating), v}] += times;
    }
  }

  Value widen(Value index) {
    const Inst& inst = out[index];
    const auto step = inst.op == Op::add ? out.integer(Binary{inst}.rhs()) : std::nullopt;
    if (out.type(index) == Scalar::i32 && step && std::abs(*step) <= 1024) {
      return b.add(b.cast(Scalar::i64, Binary{inst}.lhs(), NoWrap), b.i64(*step));
    }
    const bool is_widened = inst.op == Op::cast && out.type(Unary{inst}.operand()) == Scalar::i32;
    return is_widened ? widen(Unary{inst}.operand()) : b.cast(Scalar::i64, index, NoWrap);
  }

  /// The offset and the displacement of an element.
  Values address(const Array& array, ValueSpan indices) {
    const Scalar type = array.wide ? Scalar::i64 : Scalar::i32;
    Sum sum;
    for (std::size_t i = 0; i < array.axes.size(); ++i) {
      const Value index = array.wide ? widen(indices[i]) : b.cast(type, indices[i]);
      add(sum, offset_along(b, array.axes[i], index), 1);
    }
    Value offset = b.integer(type, 0);
    for (const auto& [term, times] : sum.terms) {
      offset = b.add(offset, b.mul(term.second, b.integer(type, static_cast<std::int64_t>(times))));
    }
    const Value constant = b.integer(type, static_cast<std::int64_t>(sum.constant));
    const std::int64_t displacement = out.integer(constant).value_or(0);
    if (displacement < -kLargestDisplacement || displacement > kLargestDisplacement) {
      return {b.add(offset, constant), b.i32(0)};
    }
    return {offset, b.i32(displacement)};
  }

  void rewrite(Value v) override {
    if (!is_array_access(old[v])) {
      copy(v);
      return;
    }
    Inst access = mapped(v);
    const Type type = std::exchange(access.type, {});
    const ElementAccess element{access};
    Values args = address(old.array_of(access), element.indices());
    args.insert(args.end(), element.values().begin(), element.values().end());
    access.args = std::move(args);
    if (access.op == Op::atomic_swap) {
      access.op = Op::compare_exchange;
      access.type = type;
      bind(v, b.emit(std::move(access)));
      return;
    }
    access.op = access.op == Op::load ? Op::read : access.op == Op::store ? Op::write : Op::modify;
    if (access.op == Op::write) {
      b.emit(std::move(access));
    } else {
      bind(v, b.emit(std::move(access), {type})[0]);
    }
  }
};

}  // namespace

void lower_addresses(Kernel& kernel) { kernel = AddressLowering(kernel).run(); }

}  // namespace ly::passes
