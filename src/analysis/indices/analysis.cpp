#include <algorithm>
#include <bit>
#include <utility>

#include "analysis/indices.h"
#include "analysis/indices/range_table.h"
#include "ir/views.h"

namespace ly::analysis {

using namespace ir;

namespace {

// Larger coefficients belong to hashes, which do overflow.
constexpr std::int64_t kLargestCoefficient = std::int64_t{1} << 24;
constexpr std::int64_t kLargestConstant = std::int64_t{1} << 36;
constexpr std::size_t kMostTerms = 10;
constexpr int kDeepestPolynomial = 32;
/// For the walks that remember nothing, and so may visit a value twice.
constexpr int kDeepestWalk = 8;

bool is_small(const Polynomial& p, std::size_t max_degree) {
  return p.terms().size() <= kMostTerms && std::ranges::all_of(p.terms(), [&](const auto& term) {
           const std::int64_t limit = term.first.empty() ? kLargestConstant : kLargestCoefficient;
           return term.first.size() <= max_degree && -limit <= term.second && term.second <= limit;
         });
}

void visit_guards(const Kernel& kernel, Value condition, bool holds, FunctionRef<void(Guard)> visit,
                  int depth) {
  const Inst& inst = kernel[condition];
  if (depth > kDeepestWalk) return;
  if (inst.op == Op::bit_not) {
    visit_guards(kernel, Unary{inst}.operand(), !holds, visit, depth + 1);
  } else if (inst.op == (holds ? Op::bit_and : Op::bit_or)) {
    for (const Value part : inst.args) visit_guards(kernel, part, holds, visit, depth + 1);
  } else if (info(inst.op).signature == Signature::compare) {
    visit({condition, holds});
  }
}

/// Of a launch slot, which may be a stride of an array that is `aligned`.
int low_zeros_of_slot(const Kernel& kernel, std::int64_t slot) {
  const auto is_stride = [&](const Axis& axis) { return axis.digits[0].stride.slot == slot; };
  for (const Array& array : kernel.arrays) {
    if (!array.aligned || std::ranges::none_of(array.axes, is_stride)) continue;
    return std::countr_zero(static_cast<unsigned>(kAlignedBytes / byte_size(array.element)));
  }
  return 0;
}

}  // namespace

void for_each_guard(const Kernel& kernel, Value condition, bool holds,
                    FunctionRef<void(Guard)> visit) {
  visit_guards(kernel, condition, holds, visit, 0);
}

IndexAnalysis::IndexAnalysis(const Kernel& kernel, Expansion expansion)
    : kernel_(kernel), expansion_(std::move(expansion)) {}

IndexAnalysis::~IndexAnalysis() = default;

std::optional<Polynomial> IndexAnalysis::expand_operation(const Inst& inst, int depth) {
  const auto of = [&](Value v) -> const Polynomial& { return expand(v, depth + 1); };
  switch (inst.op) {
    case Op::constant: return Polynomial(integer_value(inst.type.scalar, inst.imm));
    case Op::add: return of(Binary{inst}.lhs()) + of(Binary{inst}.rhs());
    case Op::sub: return of(Binary{inst}.lhs()) - of(Binary{inst}.rhs());
    case Op::mul: return of(Binary{inst}.lhs()) * of(Binary{inst}.rhs());
    case Op::neg: return Polynomial() - of(Unary{inst}.operand());
    case Op::shl: {
      const auto count = of(Binary{inst}.rhs()).constant();
      if (!count || *count < 0 || *count > 24) return std::nullopt;
      return of(Binary{inst}.lhs()) * Polynomial(std::int64_t{1} << *count);
    }
    case Op::cast:
      if (kernel_.type(Unary{inst}.operand()) != Scalar::i32) return std::nullopt;
      return of(Unary{inst}.operand());
    default: return std::nullopt;
  }
}

const Polynomial& IndexAnalysis::expand(Value v, int depth) {
  if (expansion_.resolve) v = expansion_.resolve(v);
  if (const auto found = polynomials_.find(v); found != polynomials_.end()) return found->second;
  const Inst& inst = kernel_[v];
  const bool is_index = inst.type.scalar == Scalar::i32 || inst.type.scalar == Scalar::i64;
  const bool is_opaque = inst.op != Op::constant && expansion_.is_opaque && expansion_.is_opaque(v);
  std::optional<Polynomial> result;
  if (is_index && !is_opaque && depth < kDeepestPolynomial) result = expand_operation(inst, depth);
  const bool is_kept = result && is_small(*result, expansion_.max_degree);
  return polynomials_[v] = is_kept ? std::move(*result) : Polynomial(v);
}

const RangeTable& IndexAnalysis::ranges() {
  if (!ranges_) ranges_ = std::make_unique<RangeTable>(kernel_);
  return *ranges_;
}

Interval IndexAnalysis::range(Value v) { return ranges().range(v, {}); }

Interval IndexAnalysis::range(Value v, Value use) { return ranges().range(v, use); }

std::optional<Shifted> IndexAnalysis::simplified(Value v) { return ranges().simplified(v); }

int IndexAnalysis::low_zeros(Value v, int depth) const {
  const Inst& inst = kernel_[v];
  if (!is_integer(inst.type.scalar)) return 0;
  if (inst.op == Op::constant) return std::countr_zero(static_cast<Bits>(inst.imm));
  if (depth == kDeepestWalk) return 0;
  const auto of = [&](Value operand) { return low_zeros(operand, depth + 1); };
  switch (inst.op) {
    case Op::arg: return low_zeros_of_slot(kernel_, inst.imm);
    case Op::cast: return inst.type.scalar == Scalar::u1 ? 0 : of(Unary{inst}.operand());
    case Op::mul: return of(Binary{inst}.lhs()) + of(Binary{inst}.rhs());
    case Op::add:
    case Op::sub:
    case Op::min: return std::min(of(Binary{inst}.lhs()), of(Binary{inst}.rhs()));
    default: return 0;
  }
}

}  // namespace ly::analysis
