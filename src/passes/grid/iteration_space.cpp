#include "passes/grid/iteration_space.h"

#include <utility>

#include "ir/views.h"

namespace ly::passes {

using namespace ir;

namespace {

class FormulaWriter {
 public:
  using Kind = SizeStep::Kind;

  explicit FormulaWriter(const Kernel& kernel) : k_(kernel) {}

  std::vector<SizeStep> steps;

  void constant(std::int64_t value) { steps.push_back({Kind::constant, Scalar::none, value}); }
  void apply(Kind kind) { steps.push_back({kind}); }

  /// `empty` is the value with which a guard empties the axis.
  bool write(Value v, Value empty, int depth = 0) {
    constexpr std::size_t kLongestFormula = 96;
    constexpr int kDeepestFormula = 16;
    const Inst& inst = k_[v];
    if (!is_integer(inst.type.scalar) || steps.size() > kLongestFormula ||
        depth > kDeepestFormula) {
      return false;
    }
    const auto operand = [&](Value arg) { return write(arg, empty, depth + 1); };
    const auto binary = [&](Kind kind) {
      return operand(Binary{inst}.lhs()) && operand(Binary{inst}.rhs()) && (apply(kind), true);
    };
    switch (inst.op) {
      case Op::constant: constant(k_.integer(v).value_or(0)); return true;
      case Op::arg: steps.push_back({Kind::slot, inst.type.scalar, inst.imm}); return true;
      case Op::cast: return operand(Unary{inst}.operand());
      case Op::add: return binary(Kind::add);
      case Op::sub: return binary(Kind::sub);
      case Op::mul: return binary(Kind::mul);
      case Op::div:
      case Op::floor_div: return binary(Kind::div);
      case Op::min: return binary(Kind::min);
      case Op::max: return binary(Kind::max);
      case Op::select: {
        const Select select{inst};
        if (select.if_false() == empty) return operand(select.if_true());
        return select.if_true() == empty && operand(select.if_false());
      }
      default: return false;
    }
  }

 private:
  const Kernel& k_;
};

}  // namespace

IterationSpace::IterationSpace(Builder& builder, Values bounds, std::vector<std::int64_t> unit)
    : b_(builder), bounds_(std::move(bounds)), unit_(std::move(unit)) {
  const Scalar type = fits_32_bits() ? Scalar::i32 : Scalar::i64;
  count_ = b_.integer(type, 1);
  for (std::size_t axis = 0; axis < unit_.size(); ++axis) {
    const Value begin = bounds_[2 * axis];
    const Value end = b_.max(bounds_[2 * axis + 1], begin);
    // Unsigned, so that rounding up cannot overflow.
    const Scalar bits = integer_type(bit_width(type), false);
    const Value length = b_.cast(bits, b_.sub(b_.cast(type, end), b_.cast(type, begin)));
    lengths_.push_back(
        b_.div(b_.add(length, b_.integer(bits, unit_[axis] - 1)), b_.integer(bits, unit_[axis])));
    count_ = b_.mul(count_, b_.cast(type, lengths_.back()));
  }
}

bool IterationSpace::fits_32_bits() const {
  double most = 1;
  for (std::size_t i = 0; i < bounds_.size(); i += 2) {
    if (b_.type(bounds_[i]) != Scalar::i32) return false;
    const std::int64_t begin = b_.kernel().integer(bounds_[i]).value_or(INT32_MIN);
    const std::int64_t end = b_.kernel().integer(bounds_[i + 1]).value_or(INT32_MAX);
    most *= static_cast<double>(end - begin);
  }
  return most <= INT32_MAX;
}

Values IterationSpace::split(Value number, Scalar type) {
  Values positions(unit_.size());
  Value rest = b_.cast(type, number);
  for (std::size_t axis = unit_.size(); axis-- > 0;) {
    Value position = rest;
    if (axis != 0) {
      const Value length = b_.cast(type, lengths_[axis]);
      rest = b_.div(position, length);
      position = b_.sub(position, b_.mul(rest, length));
    }
    positions[axis] = b_.cast(b_.type(bounds_[2 * axis]).scalar, position);
  }
  return positions;
}

Values IterationSpace::indices(Value number) {
  Values found;
  if (b_.type(count_) == Scalar::i32) {
    found = split(number, Scalar::u32);
  } else if (unit_.size() < 2) {
    found = split(number, Scalar::u64);
  } else {  // A GPU divides 64-bit numbers several times more slowly.
    found = b_.if_(
        b_.lt(b_.i64(INT32_MAX), count_), [&] { return split(number, Scalar::u64); },
        [&] { return split(number, Scalar::u32); }, Unlikely);
  }
  for (std::size_t axis = 0; axis < found.size(); ++axis) {
    const Value size = b_.integer(b_.type(found[axis]), unit_[axis]);
    found[axis] = b_.add(b_.mul(found[axis], size), bounds_[2 * axis]);
  }
  return found;
}

void IterationSpace::stride(Value first, Value step, const std::function<void(Value)>& visit) {
  const Scalar type = b_.type(count_).scalar;
  emit_loop(b_, b_.cast(type, first), count_, b_.cast(type, step), visit);
}

std::vector<SizeStep> count_at_launch(const Kernel& kernel, const Values& bounds,
                                      const std::vector<std::int64_t>& unit) {
  using Kind = SizeStep::Kind;
  FormulaWriter formula(kernel);
  formula.constant(1);
  for (std::size_t axis = 0; axis < unit.size(); ++axis) {
    const Value begin = bounds[2 * axis];
    if (!formula.write(bounds[2 * axis + 1], begin) || !formula.write(begin, {})) return {};
    formula.apply(Kind::sub);
    if (unit[axis] != 1) {
      formula.constant(unit[axis] - 1);
      formula.apply(Kind::add);
      formula.constant(unit[axis]);
      formula.apply(Kind::div);
    }
    formula.apply(Kind::mul);
  }
  return std::move(formula.steps);
}

bool is_short(const Kernel& kernel, const Values& bounds) {
  constexpr double kFewestIterations = 4096;
  double count = 1;
  for (std::size_t i = 0; i < bounds.size(); i += 2) {
    const auto begin = kernel.integer(bounds[i]);
    const auto end = kernel.integer(bounds[i + 1]);
    if (!begin || !end) return false;
    count *= static_cast<double>(*end) - static_cast<double>(*begin);
  }
  return count < kFewestIterations;
}

void emit_loop(Builder& b, Value begin, Value end, Value step,
               const std::function<void(Value)>& body) {
  body(b.open({b.type(begin)})[0]);
  b.for_({begin, end, step}, b.close({b.boolean(true)}));
}

}  // namespace ly::passes
