// The typing rule of each signature in the op table.

#include <algorithm>
#include <span>
#include <vector>

#include "ir/verify.h"
#include "support/format.h"

namespace ly::ir {
namespace {

using Span = std::span<const Value>;

class Rules {
 public:
  Rules(const Kernel& kernel, const Inst& inst) : k_(kernel), inst_(inst), args_(inst.args) {}

  bool hold() const {
    const Signature signature = info(inst_.op).signature;
    if (inst_.regions.size() != region_count(signature) || !immediate_is_valid()) return false;
    if (std::ranges::any_of(args_, [&](Value v) { return k_.type(v).scalar == Scalar::none; })) {
      return false;
    }
    if (signature == Signature::position) return args_.empty() && type() == Scalar::i32;
    if (signature == Signature::meeting) return meeting();
    return arithmetic(signature) || memory(signature) || control(signature) || vector(signature);
  }

 private:
  static std::size_t region_count(Signature signature) {
    switch (signature) {
      case Signature::if_:
      case Signature::range_for: return 2;
      case Signature::for_:
      case Signature::while_:
      case Signature::parallel:
      case Signature::scope:
      case Signature::lanes:
      case Signature::exclusive:
      case Signature::each_lane: return 1;
      default: return 0;
    }
  }

  bool below(std::size_t count) const { return static_cast<std::size_t>(inst_.imm) < count; }

  bool immediate_is_valid() const {
    switch (info(inst_.op).immediate) {
      case Immediate::array: return below(k_.arrays.size());
      case Immediate::function: return below(k_.functions.size());
      default: return true;
    }
  }

  Type arg(std::size_t i) const { return k_.type(args_[i]); }
  bool all_are(Span values, Type type) const {
    return std::ranges::all_of(values, [&](Value v) { return k_.type(v) == type; });
  }
  bool same_types(Span a, Span b) const {
    return std::ranges::equal(a, b, [&](Value x, Value y) { return k_.type(x) == k_.type(y); });
  }
  bool have_types(Span values, const std::vector<Type>& types) const {
    return std::ranges::equal(values, types, [&](Value v, Type t) { return k_.type(v) == t; });
  }
  bool alike(std::size_t count) const { return args_.size() == count && all_are(args_, type()); }
  Type type() const { return inst_.type; }
  Type mask() const { return type().with(Scalar::u1); }
  bool gives_nothing() const { return type().scalar == Scalar::none && inst_.results.empty(); }
  bool combines(Scalar scalar) const {
    return inst_.combine != Combine::none &&
           !(is_integer(scalar) ? passes_nan_on(inst_.combine) : is_bitwise(inst_.combine));
  }
  static bool is_index(Scalar s) { return s == Scalar::i32 || s == Scalar::i64; }

  bool arithmetic(Signature signature) const {
    const Scalar scalar = type().scalar;
    switch (signature) {
      case Signature::unary_any: return alike(1);
      case Signature::unary_int: return alike(1) && is_integer(scalar);
      case Signature::unary_float: return alike(1) && is_float(scalar);
      case Signature::binary_any: return alike(2);
      case Signature::binary_int: return alike(2) && is_integer(scalar);
      case Signature::binary_float: return alike(2) && is_float(scalar);
      case Signature::fma: return alike(3) && is_float(scalar);
      case Signature::compare:
        return args_.size() == 2 && arg(0) == arg(1) && type() == arg(0).with(Scalar::u1);
      case Signature::select:
        return args_.size() == 3 && (arg(0) == mask() || arg(0) == Scalar::u1) &&
               all_are(args_.subspan(1), type());
      case Signature::cast:
        return args_.size() == 1 && scalar != Scalar::none && arg(0).lanes == type().lanes;
      case Signature::bitcast:
        return args_.size() == 1 && arg(0).lanes == type().lanes &&
               bit_width(arg(0).scalar) == bit_width(scalar);
      case Signature::decomposition:
        return !args_.empty() && is_float(arg(0).scalar) && all_are(args_, arg(0)) &&
               all_are(inst_.results, arg(0));
      case Signature::cell:
        return below(k_.levels.size()) && args_.size() == kCellOperands * inst_.results.size() &&
               all_are(args_, Scalar::i32) && all_are(inst_.results, Scalar::i32);
      case Signature::random: return args_.empty() && scalar != Scalar::none;
      default: return false;
    }
  }

  // In vector code the index may be a vector, and a `set` may end with a mask.
  bool variable_access(std::size_t count) const {
    return args_.size() >= count && k_[args_[0]].op == Op::var && arg(1).scalar == Scalar::i32 &&
           (!arg(1).is_vector() || arg(1).lanes == arg(0).lanes);
  }

  bool adds_row() const {
    if (args_.size() < 2 || args_.size() % 2 != 0 || !is_mask(0)) return false;
    const auto is_variable = [&](std::size_t i) { return k_[args_[i]].op == Op::var; };
    for (std::size_t i = 2; i < args_.size(); i += 2) {
      if (!is_variable(i) || arg(i + 1) != arg(0).with(arg(i).scalar)) return false;
    }
    return is_variable(1) && arg(1) == Scalar::i32 && gives_nothing();
  }

  bool element_access(std::size_t values) const {
    const Array& array = k_.array_of(inst_);
    const std::size_t rank = array.axes.size();
    const auto is_scalar_index = [&](Value v) {
      return is_index(k_.type(v).scalar) && !k_.type(v).is_vector();
    };
    return args_.size() == rank + values &&
           std::ranges::all_of(args_.first(rank), is_scalar_index) &&
           all_are(args_.subspan(rank), array.element);
  }

  bool offset_access() const {
    return args_.size() >= 2 && is_index(arg(0).scalar) && k_.integer(args_[1]).has_value();
  }

  bool memory(Signature signature) const {
    const bool on_array = info(inst_.op).immediate == Immediate::array;
    const Scalar element = on_array ? k_.array_of(inst_).element : Scalar::none;
    const bool writes = args_.size() > 2 && offset_access() && all_are(args_.subspan(2), element);
    switch (signature) {
      case Signature::get: return variable_access(2) && args_.size() == 2 && type() == arg(0);
      case Signature::set:
        return variable_access(3) && arg(2) == arg(0) && gives_nothing() && args_.size() <= 4 &&
               all_are(args_.subspan(3), arg(0).with(Scalar::u1));
      case Signature::update:
        return variable_access(3) && args_.size() == 3 && arg(2) == arg(0) && type() == arg(0) &&
               combines(type().scalar);
      case Signature::accumulate:
        return args_.size() == 2 && k_[args_[0]].op == Op::var && arg(0) == arg(1) &&
               combines(arg(0).scalar);
      case Signature::vget:
        return variable_access(2) && args_.size() == 2 && type().scalar == arg(0).scalar &&
               !arg(0).is_vector() && k_[args_[0]].imm >= type().lanes;
      case Signature::enqueue: return adds_row();
      case Signature::load: return element_access(0) && type() == element;
      case Signature::store: return element_access(1) && gives_nothing();
      case Signature::atomic: return element_access(1) && type() == element && combines(element);
      case Signature::atomic_swap: return element_access(2) && type() == element;
      case Signature::compare_exchange: return writes && args_.size() == 4 && type() == element;
      case Signature::read:
        return args_.size() == 2 && offset_access() && !inst_.results.empty() &&
               all_are(inst_.results, element);
      case Signature::write: return writes && gives_nothing();
      case Signature::modify:
        return writes && combines(element) &&
               (inst_.results.empty() || same_types(inst_.results, args_.subspan(2)));
      case Signature::report: return below(k_.messages.size()) && message_fits();
      default: return false;
    }
  }

  bool message_fits() const {
    std::vector<Type> types;
    for (const Message::Piece& piece : k_.messages[static_cast<std::size_t>(inst_.imm)].pieces) {
      if (piece.type != Scalar::none) types.emplace_back(piece.type);
    }
    return have_types(args_, types);
  }

  bool yields_results(const Block& block) const {
    return block.params.empty() && same_types(block.yields, inst_.results);
  }

  bool loop(Span initial, Span carried) const {
    const Span yields = inst_.regions[0].yields;
    return !yields.empty() && k_.type(yields[0]) == Scalar::u1 &&
           same_types(yields.subspan(1), initial) && same_types(carried, initial) &&
           same_types(inst_.results, initial);
  }

  bool counts(const Block& block, std::size_t bounds) const {
    return args_.size() >= bounds && !block.params.empty() && is_index(arg(0).scalar) &&
           all_are(args_.first(bounds), k_.type(block.params[0]));
  }

  bool box() const {
    const Block& body = inst_.regions[0];
    if (args_.size() != 2 * body.params.size() || !body.yields.empty()) return false;
    for (std::size_t i = 0; i < args_.size(); ++i) {
      if (!is_index(arg(i).scalar) || arg(i) != k_.type(body.params[i / 2])) return false;
    }
    return gives_nothing();
  }

  bool control(Signature signature) const {
    const auto& regions = inst_.regions;
    switch (signature) {
      case Signature::if_:
        return args_.size() == 1 && arg(0) == Scalar::u1 && yields_results(regions[0]) &&
               yields_results(regions[1]);
      case Signature::for_:
        return counts(regions[0], 3) && loop(args_.subspan(3), Span(regions[0].params).subspan(1));
      case Signature::while_: return loop(args_, regions[0].params);
      case Signature::parallel: return box();
      case Signature::call: {
        const Function& callee = k_.functions[static_cast<std::size_t>(inst_.imm)];
        return have_types(args_, callee.params) && have_types(inst_.results, callee.results);
      }
      case Signature::scope: return args_.empty() && yields_results(regions[0]);
      case Signature::exclusive: return yields_results(regions[0]);
      case Signature::exit: return args_.empty() && gives_nothing();
      case Signature::return_: return gives_nothing();
      case Signature::require: return have_types(args_, {Scalar::u1}) && gives_nothing();
      case Signature::range_for:
        return args_.empty() && regions[0].yields.size() >= kMeasureHeader &&
               all_are(regions[0].yields, Scalar::i64) &&
               have_types(regions[1].params, {Scalar::i64, Scalar::i64});
      case Signature::lanes:
        return (args_.size() == 3 || args_.size() == 4) && counts(regions[0], 2) &&
               all_are(args_.subspan(2), Scalar::u1) && regions[0].params.size() == 1 &&
               regions[0].yields.empty();
      default: return false;
    }
  }

  bool meeting() const {
    const Type lanes = Scalar::u32;
    const Type value = args_.size() > 1 ? arg(1) : Type{};
    const bool fits = bit_width(value.scalar) >= 32;
    switch (inst_.op) {
      case Op::barrier:
      case Op::fence: return args_.empty() && gives_nothing();
      case Op::count_barrier: return have_types(args_, {Scalar::u1}) && type() == Scalar::i32;
      case Op::subgroup_barrier: return have_types(args_, {lanes}) && gives_nothing();
      case Op::shuffle: return fits && have_types(args_, {lanes, type(), Scalar::i32});
      case Op::active_lanes: return args_.empty() && type() == lanes;
      case Op::ballot: return have_types(args_, {lanes, Scalar::u1}) && type() == lanes;
      case Op::match: return fits && have_types(args_, {lanes, value}) && type() == lanes;
      default: return fits && have_types(args_, {lanes, type()}) && combines(value.scalar);
    }
  }

  bool is_mask(std::size_t i) const { return args_.size() > i && arg(i).scalar == Scalar::u1; }

  bool vector_access(Span values) const {
    const bool by_lane = inst_.op == Op::gather || inst_.op == Op::scatter;
    return offset_access() && k_.integer(args_[2]) && !values.empty() &&
           arg(0).lanes == (by_lane ? arg(3).lanes : 1) &&
           all_are(values, arg(3).with(k_.array_of(inst_).element));
  }

  bool vector(Signature signature) const {
    const bool one = args_.size() == 1;
    switch (signature) {
      case Signature::splat: return one && arg(0) == type().scalar;
      case Signature::iota: return args_.empty() && is_integer(type().scalar);
      case Signature::extract:
        return args_.size() == 2 && type() == arg(0).scalar && arg(1) == Scalar::i32;
      case Signature::test_mask: return one && is_mask(0) && type() == Scalar::u1;
      case Signature::first_lane: return one && is_mask(0) && type() == Scalar::i32;
      case Signature::reduce: return one && type() == arg(0).scalar && combines(type().scalar);
      case Signature::each_lane:
        return one && is_mask(0) && have_types(inst_.regions[0].params, {Scalar::i32}) &&
               std::ranges::equal(inst_.regions[0].yields, inst_.results, [&](Value y, Value r) {
                 return k_.type(r) == arg(0).with(k_.type(y).scalar);
               });
      case Signature::vread: return args_.size() == 4 && is_mask(3) && vector_access(inst_.results);
      case Signature::vwrite: return is_mask(3) && vector_access(args_.subspan(4));
      default: return false;
    }
  }

  const Kernel& k_;
  const Inst& inst_;
  Span args_;
};

}  // namespace

std::string type_problem(const Kernel& kernel, const Inst& inst) {
  if (Rules(kernel, inst).hold()) return {};
  std::string operands;
  for (const Value arg : inst.args) {
    const Type type = kernel.type(arg);
    operands += strf("{}{}", operands.empty() ? "" : ", ", name_of(type.scalar));
    if (type.is_vector()) operands += strf("x{}", type.lanes);
  }
  return strf("ill-typed '{}' of ({}) giving {}", info(inst.op).name, operands,
              name_of(inst.type.scalar));
}

}  // namespace ly::ir
