#include "autodiff/reach.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "ir/views.h"
#include "passes/sparse/lowering.h"

namespace ly::autodiff {

using namespace ir;
using analysis::Wide;

namespace {

constexpr int kDeepestIndex = 64;
/// Stands for the limits of 64-bit types, and leaves room to add to them.
constexpr std::int64_t kFar = std::int64_t{1} << 61;

Bounds all_of(Scalar type) {
  if (bit_width(type) == 64) return {-kFar, kFar};
  const std::int64_t count = std::int64_t{1} << bit_width(type);
  return is_signed_integer(type) ? Bounds{-count / 2, count / 2 - 1} : Bounds{0, count - 1};
}

/// What does not fit has wrapped.
Bounds fitted(Wide low, Wide high, Scalar type) {
  const Bounds all = all_of(type);
  if (low < (type == Scalar::u64 ? 0 : all.low) || high > all.high) return all;
  return {static_cast<std::int64_t>(low), static_cast<std::int64_t>(high)};
}

std::int64_t rounded_down(std::int64_t a, std::int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

Bounds remainder(Bounds a, Bounds b) {
  if (b.low == b.high && rounded_down(a.low, b.low) == rounded_down(a.high, b.low)) {
    const std::int64_t whole = rounded_down(a.low, b.low) * b.low;
    return {a.low - whole, a.high - whole};
  }
  return {0, b.high - 1};
}

Bounds combine(Op op, Scalar type, Bounds a, Bounds b) {
  const bool are_points = a.low == a.high && b.low == b.high;
  const bool are_natural = a.low >= 0 && b.low >= 0;
  switch (op) {
    case Op::add: return fitted(a.low + b.low, a.high + b.high, type);
    case Op::sub: return fitted(a.low - b.high, a.high - b.low, type);
    case Op::mul: {
      const auto [low, high] = std::minmax(
          {Wide{a.low} * b.low, Wide{a.low} * b.high, Wide{a.high} * b.low, Wide{a.high} * b.high});
      return fitted(low, high, type);
    }
    case Op::cast: return fitted(a.low, a.high, type);
    case Op::select: return {std::min(a.low, b.low), std::max(a.high, b.high)};
    case Op::for_: return {a.low, std::max(a.low, b.high - 1)};
    case Op::min: return fitted(std::min(a.low, b.low), std::min(a.high, b.high), type);
    case Op::max:
      if (type == Scalar::u64 && !are_natural) break;
      return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Op::div:
    case Op::floor_div:
      if (b.low <= 0 || (a.low < 0 && (op == Op::div || !is_signed_integer(type)))) break;
      return {std::min(rounded_down(a.low, b.low), rounded_down(a.low, b.high)),
              std::max(rounded_down(a.high, b.low), rounded_down(a.high, b.high))};
    case Op::rem:
    case Op::mod:
      if (b.low <= 0 || (a.low < 0 && op == Op::rem)) break;
      return remainder(a, b);
    case Op::bit_and:
      if (are_points) return {a.low & b.low, a.low & b.low};
      if (b.low < 0) break;
      return {0, b.high};
    case Op::bit_xor:
      if (!are_points) break;
      return {a.low ^ b.low, a.low ^ b.low};
    case Op::shr:
      if (!are_natural || b.high >= bit_width(type)) break;
      return {a.low >> b.high, a.high >> b.low};
    case Op::shl:
      if (!are_natural || b.high >= bit_width(type)) break;
      return fitted(Wide{a.low} << b.low, Wide{a.high} << b.high, type);
    default: break;
  }
  return all_of(type);
}

}  // namespace

Ranges::Id Ranges::add_constant(Bounds bounds, bool is_tight) {
  const auto [entry, is_new] =
      known_constants_.try_emplace({bounds, is_tight}, ~static_cast<Id>(constants_.size()));
  if (is_new) constants_.push_back(entry->first);
  return entry->second;
}

Ranges::Id Ranges::constant(Bounds bounds) { return add_constant(bounds, true); }
Ranges::Id Ranges::anything(Scalar type) { return add_constant(all_of(type), false); }

Ranges::Id Ranges::add(const Node& added) {
  const auto [entry, is_new] = known_nodes_.try_emplace(
      {added.op, added.type, added.a, added.b, added.offset}, static_cast<Id>(nodes_.size()));
  if (is_new) nodes_.push_back(added);
  return entry->second;
}

Ranges::Id Ranges::argument(Scalar type, int slot) { return add({Op::arg, type, slot}); }

Ranges::Id Ranges::element(Scalar type, int slot, std::int64_t offset) {
  return add({Op::load, type, slot, 0, offset});
}

bool Ranges::is_tight(Id id) const {
  return id < 0 ? constants_[static_cast<unsigned>(~id)].second : node(id).is_tight;
}

Ranges::Id Ranges::apply(Op op, Scalar type, Id a, Id b) {
  const bool are_tight = is_tight(a) && is_tight(b);
  if (a < 0 && b < 0) return add_constant(combine(op, type, at(a, {}), at(b, {})), are_tight);
  if (op == Op::select && a == b) return a;
  const auto is_one_number = [&](Id id) {
    return id < 0 ? at(id, {}).low == at(id, {}).high : node(id).is_point;
  };
  const bool stays_point = op != Op::select && op != Op::for_;
  return add({op, type, a, b, 0, stays_point && is_one_number(a) && is_one_number(b), are_tight});
}

void Ranges::evaluate(const Bits* slots, std::vector<Bounds>& values) const {
  if (values.size() < nodes_.size()) values.resize(nodes_.size());
  for (std::size_t k = 0; k < nodes_.size(); ++k) {
    const Node& each = nodes_[k];
    if (each.op != Op::arg && each.op != Op::load) {
      values[k] = combine(each.op, each.type, at(each.a, values), at(each.b, values));
      continue;
    }
    Bits bits = slots[each.a];
    if (each.op == Op::load) {
      const std::byte* address = std::bit_cast<const std::byte*>(bits) + each.offset;
      bits = 0;
      std::memcpy(&bits, address, static_cast<std::size_t>(byte_size(each.type)));
    }
    const std::int64_t value =
        each.type == Scalar::i32 ? static_cast<std::int32_t>(bits) : integer_value(each.type, bits);
    values[k] = each.type == Scalar::i32 ? Bounds{value, value} : fitted(value, value, each.type);
  }
}

Ranges::Id ReachFinder::range_of(Value v, int depth) {
  if (const auto known = known_.find(v); known != known_.end()) return known->second;
  return known_[v] = find_range(v, depth);
}

// Such as a counter of steps, in a field that the kernel has not yet changed.
Ranges::Id ReachFinder::range_of_load(Value v) {
  const Kernel& k = flow_.kernel;
  const Array& array = k.array_of(k[v]);
  bool is_readable = on_cpu_ && array.padded && array.level < 0 && array.words < 0;
  std::int64_t offset = array.offset;
  for (std::size_t n = 0; is_readable && n < array.axes.size(); ++n) {
    const Axis& axis = array.axes[n];
    const std::int64_t position = k.integer(k[v].args[n]).value_or(axis.first - 1) - axis.first;
    is_readable = position >= 0 && position < axis.extent.value && axis.digits.size() == 1;
    offset += is_readable ? position * axis.digits[0].stride.value : 0;
  }
  if (!is_readable) return ranges_.anything(array.element);
  walk(k, k.body, [&](Value write, const Inst& inst) {
    const bool writes = inst.op == Op::call
                            ? flow_.effects.of_callee(inst).writes.contains(k[v].imm)
                            : is_array_access(inst) && has(inst.op, Writes) && inst.imm == k[v].imm;
    is_readable &= !writes || !flow_.may_follow(write, v);
  });
  return is_readable ? ranges_.element(array.element, array.slot, offset * byte_size(array.element))
                     : ranges_.anything(array.element);
}

Ranges::Id ReachFinder::find_range(Value v, int depth) {
  const Kernel& k = flow_.kernel;
  const Inst& inst = k[v];
  const Scalar type = inst.type.scalar;
  if (!is_integer(type)) return ranges_.anything(Scalar::i64);
  if (const auto known = k.integer(v)) return ranges_.constant(fitted(*known, *known, type));
  if (depth > kDeepestIndex || type == Scalar::u1) return ranges_.anything(type);
  const auto apply = [&](Op op, Value a, Value b) {
    const Ranges::Id first = range_of(a, depth + 1);
    return ranges_.apply(op, type, first, range_of(b, depth + 1));
  };
  switch (inst.op) {
    case Op::arg:
      if (inst.imm < kFirstFreeSlot) break;
      return ranges_.argument(type, static_cast<int>(inst.imm));
    case Op::load: return range_of_load(v);
    case Op::param: {
      const Inst& loop = k[flow_.owner(v)];
      const auto axis = static_cast<std::size_t>(inst.imm);
      if (!is_counted_loop(loop) || axis >= CountedLoop{loop}.axes()) break;
      return apply(Op::for_, CountedLoop{loop}.begin(axis), CountedLoop{loop}.end(axis));
    }
    case Op::result: {
      if (k[flow_.owner(v)].op != Op::if_) break;
      const Values arms = flow_.merged_from(v);
      return apply(Op::select, arms[0], arms[1]);
    }
    case Op::select: return apply(Op::select, Select{inst}.if_true(), Select{inst}.if_false());
    case Op::cast:
      if (!is_integer(k.type(Unary{inst}.operand()).scalar)) break;
      return apply(Op::cast, Unary{inst}.operand(), Unary{inst}.operand());
    case Op::neg: {
      const Ranges::Id operand = range_of(Unary{inst}.operand(), depth + 1);
      return ranges_.apply(Op::sub, type, ranges_.constant({}), operand);
    }
    case Op::add:
    case Op::sub:
    case Op::mul:
    case Op::min:
    case Op::max:
    case Op::div:
    case Op::floor_div:
    case Op::rem:
    case Op::mod:
    case Op::bit_and:
    case Op::bit_xor:
    case Op::shl:
    case Op::shr: return apply(inst.op, Binary{inst}.lhs(), Binary{inst}.rhs());
    default: break;
  }
  return ranges_.anything(type);
}

// As a polynomial, so that the `i` in `range(4 * i, 4 * i + 4)` cancels.
Ranges::Id ReachFinder::length(Value begin, Value end) {
  const analysis::Polynomial difference = indices_.polynomial(end) - indices_.polynomial(begin);
  Ranges::Id sum = ranges_.constant({});
  for (const auto& [factors, coefficient] : difference.terms()) {
    Ranges::Id term = ranges_.constant(fitted(coefficient, coefficient, Scalar::i64));
    for (const Value factor : factors) {
      term = ranges_.apply(Op::mul, Scalar::i64, term, range_of(factor));
    }
    sum = ranges_.apply(Op::add, Scalar::i64, sum, term);
  }
  return sum;
}

void ReachFinder::add_whole(std::int64_t array, std::vector<Reach>& reaches) {
  std::erase_if(reaches, [&](const Reach& reach) { return reach.array == array; });
  reaches.push_back({static_cast<int>(array), {}});
}

void ReachFinder::add(Value access, std::vector<Reach>& reaches) {
  const Inst& inst = flow_.kernel[access];
  const Array& array = flow_.kernel.array_of(inst);
  if (array.level >= 0) return add_whole(inst.imm, reaches);
  Reach added{static_cast<int>(inst.imm), {}};
  for (std::size_t n = 0; n + static_cast<std::size_t>(array.element_axes) < array.axes.size();
       ++n) {
    const std::int64_t first = array.axes[n].first;
    const Ranges::Id index = range_of(ElementAccess{inst}.index(n));
    added.axes.push_back(
        first == 0 ? index
                   : ranges_.apply(Op::sub, Scalar::i64, index, ranges_.constant({first, first})));
  }
  // Frames stay apart, and neighbours within a frame share a box.
  const auto may_join = [&](Ranges::Id a, Ranges::Id b) {
    return a == b || !(ranges_.is_point(a) || ranges_.is_point(b));
  };
  for (Reach& reach : reaches) {
    if (reach.array != added.array) continue;
    if (reach.axes.empty()) return;
    if (!std::ranges::equal(reach.axes, added.axes, may_join)) continue;
    for (std::size_t n = 0; n < reach.axes.size(); ++n) {
      reach.axes[n] = ranges_.apply(Op::select, Scalar::i64, reach.axes[n], added.axes[n]);
    }
    return;
  }
  reaches.push_back(std::move(added));
}

Survey::Survey(const Kernel& kernel, bool on_cpu) {
  const Dataflow flow(kernel);
  const ValueMap<std::uint32_t> uses = analysis::count_uses(kernel);
  ReachFinder finder(flow, ranges, on_cpu);
  prints = flow.effects.of(kernel.body).prints;
  walk(kernel, kernel.body, [&](Value v, const Inst& inst) {
    if (inst.op == Op::call) {
      const analysis::Effects& effects = flow.effects.of_callee(inst);
      for (const auto array : effects.reads) ReachFinder::add_whole(array, reads);
      for (const auto array : effects.writes) ReachFinder::add_whole(array, writes);
    } else if (visits_active_cells(kernel, inst)) {
      ReachFinder::add_whole(kernel[CountedLoop{inst}.end(0)].imm, reads);
    } else if (is_array_access(inst) && !kernel.array_of(inst).shared) {
      if (has(inst.op, Writes)) finder.add(v, writes);
      if (has(inst.op, Reads) && (inst.combine != Combine::add || uses[v] != 0)) {
        finder.add(v, reads);
      }
    }
  });
  walk(kernel, [&](Value, const Inst& inst) {
    if (passes::sparse::deactivates(kernel, inst))
      deactivated.push_back(static_cast<int>(inst.imm));
  });
}

}  // namespace ly::autodiff
