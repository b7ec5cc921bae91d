#include "passes/cpu/narrow_integers.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "analysis/indices.h"
#include "ir/rewriter.h"
#include "ir/views.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

constexpr int kDeepestExpression = 200;

bool is_narrow(Scalar type) { return is_integer(type) && bit_width(type) <= 16; }

bool ends_narrow(const Kernel& k, const Inst& inst) {
  return inst.op == Op::cast && is_narrow(inst.type.scalar) && inst.type != Scalar::u1 &&
         k.type(Unary{inst}.operand()) == Scalar::i32;
}

/// Finds the i32 values whose low 16 bits follow from those of their operands.
class Finder {
 public:
  explicit Finder(const Kernel& kernel) : k_(kernel), indices_(kernel) {
    walk(k_, [&](Value v, const Inst& inst) {
      if (!ends_narrow(k_, inst) || !may_narrow(Unary{inst}.operand(), 0)) return;
      ends.insert(v);
      take(Unary{inst}.operand());
    });
  }

  std::set<Value> ends;           ///< The casts that take such a value.
  std::map<Value, Scalar> twins;  ///< What leads to them, and the type to compute it in.

 private:
  /// The type that holds all of some values whole, if any does.
  std::optional<Scalar> type_for(ValueSpan values) {
    const auto within = [&](analysis::Interval limits) {
      return std::ranges::all_of(values, [&](Value v) { return limits.covers(indices_.range(v)); });
    };
    if (within({INT16_MIN, INT16_MAX})) return Scalar::i16;
    return within({0, UINT16_MAX}) ? std::optional(Scalar::u16) : std::nullopt;
  }

  std::optional<Scalar> type_of_operation(const Inst& inst) {
    const std::int64_t constant = k_.integer(inst.args.back()).value_or(-1);
    switch (inst.op) {
      case Op::add:
      case Op::sub:
      case Op::mul:
      case Op::neg:
      case Op::bit_not:
      case Op::bit_and:
      case Op::bit_or:
      case Op::bit_xor:
      case Op::select: return Scalar::i16;
      case Op::shl:
        return constant >= 0 && constant < 16 ? std::optional(Scalar::i16) : std::nullopt;
      case Op::shr: return constant >= 0 && constant < 16 ? type_for(inst.args) : std::nullopt;
      case Op::div:
      case Op::rem:
      case Op::floor_div:
      case Op::mod:
        if (constant <= 0) return std::nullopt;
        // Without a sign, a division by a constant is one product.
        if (indices_.range(Binary{inst}.lhs()).low >= 0 && type_for(inst.args)) return Scalar::u16;
        return type_for(inst.args);
      case Op::abs:
      case Op::min:
      case Op::max:
      case Op::eq:
      case Op::ne:
      case Op::lt:
      case Op::le: return type_for(inst.args);
      default: return std::nullopt;
    }
  }

  bool may_narrow(Value v, int depth) {
    const Inst& inst = k_[v];
    if (inst.op == Op::constant || inst.op == Op::arg) return true;
    if (inst.op == Op::cast) return is_narrow(k_.type(Unary{inst}.operand()).scalar);
    if (const auto known = types_.find(v); known != types_.end()) return known->second.has_value();
    if (depth > kDeepestExpression || !has(inst.op, Pure) || inst.args.empty() ||
        k_.type(inst.args.back()) != Scalar::i32) {
      return false;
    }
    const auto fits = [&](Value arg) {
      const bool follows = may_narrow(arg, depth + 1);
      return follows || k_.type(arg) == Scalar::u1;  // A condition may stay as it is.
    };
    const auto type = std::ranges::all_of(inst.args, fits) ? type_of_operation(inst) : std::nullopt;
    return (types_[v] = type).has_value();
  }

  void take(Value v) {
    const auto known = types_.find(v);
    const std::optional<Scalar> type = known == types_.end() ? std::nullopt : known->second;
    if (!type || !twins.emplace(v, *type).second) return;
    for (const Value arg : k_[v].args) take(arg);
  }

  const Kernel& k_;
  analysis::IndexAnalysis indices_;
  std::map<Value, std::optional<Scalar>> types_;
};

/// Gives each such value a narrow twin. The wide one stays for any other user.
class Narrower : public Rewriter {
 public:
  Narrower(const Kernel& kernel, const Finder& found) : Rewriter(kernel), found_(found) {}

 private:
  Value narrow(Value v, Scalar type) {
    const auto twin = twins_.find(v);
    const Value source = twin != twins_.end()    ? twin->second
                         : old[v].op == Op::cast ? map(Unary{old[v]}.operand())
                                                 : map(v);
    return b.cast(type, source);
  }

  void rewrite(Value v) override {
    const Inst& inst = old[v];
    if (found_.ends.contains(v)) return bind(v, narrow(Unary{inst}.operand(), inst.type.scalar));
    copy(v);
    const auto type = found_.twins.find(v);
    if (type == found_.twins.end()) return;
    const bool is_test = inst.type == Scalar::u1;
    Inst twin{.op = inst.op, .type = is_test ? Scalar::u1 : type->second};
    for (const Value arg : inst.args) {
      twin.args.push_back(old.type(arg) == Scalar::u1 ? map(arg) : narrow(arg, type->second));
    }
    twins_[v] = b.emit(std::move(twin));
    if (is_test) bind(v, twins_[v]);
  }

  const Finder& found_;
  std::map<Value, Value> twins_;
};

}  // namespace

void narrow_integers(Kernel& kernel) {
  const auto is_end = [&](const Inst& inst) { return ends_narrow(kernel, inst); };
  if (std::ranges::none_of(kernel.insts, is_end)) return;
  const Finder found(kernel);
  if (found.twins.empty()) return;
  kernel = Narrower(kernel, found).run();
  remove_dead_code(kernel);
}

}  // namespace ly::passes
