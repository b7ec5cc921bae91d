#include "distribute/territory.h"

#include <algorithm>
#include <cstdint>

namespace ly::distribute {

using ir::Op;
using ir::Value;

Value Territory::has(const Demand& demand) {
  Value any = b_.boolean(demand.is_of_all());
  for (const int number : demand.owners) {
    Value all = b_.boolean(true);
    for (const Coordinate& at : demands_.owner(number)) {
      if (at.index) all = b_.bit_and(all, owns(at.axis, compute(*at.index)));
    }
    any = b_.bit_or(any, all);
  }
  return any;
}

Value Territory::owns(const Subdomain::Axis& axis, Value index) {
  if (axis.is_periodic) index = b_.binary(Op::mod, index, b_.integer(b_.type(index), axis.extent));
  return b_.bit_and(
      axis.begin == 0 ? b_.boolean(true) : b_.le(b_.integer(b_.type(index), axis.begin), index),
      axis.end == axis.extent ? b_.boolean(true)
                              : b_.lt(index, b_.integer(b_.type(index), axis.end)));
}

Territory::Span Territory::narrowed(const Demand& demand, Value index, Span range) {
  std::optional<Span> hull;
  for (const int number : demand.owners) {
    Span own = range;
    for (const Coordinate& coordinate : demands_.owner(number)) {
      own = clipped(own, index, coordinate);
    }
    hull = hull ? Span{b_.min(hull->first, own.first), b_.max(hull->second, own.second)} : own;
  }
  return hull.value_or(range);
}

Territory::Span Territory::clipped(Span range, Value index, const Coordinate& coordinate) {
  if (!coordinate.index || !coordinate.index->terms.contains(index)) return range;
  Form rest = *coordinate.index;
  const std::int64_t slope = rest.terms.extract(index).mapped();
  if (slope < 0 || !forms_.is_fixed_in(rest, outline_.loop_of(outline_.parent(index))))
    return range;

  // In 64 bits, so that nothing overflows.
  const Subdomain::Axis& axis = coordinate.axis;
  const Value first = b_.cast(Scalar::i64, range.first);
  const Value last = b_.cast(Scalar::i64, range.second);
  const Value offset = b_.cast(Scalar::i64, compute(rest));
  const auto cell_at = [&](Value i) { return b_.add(b_.mul(i, b_.i64(slope)), offset); };
  const auto first_index_from = [&](Value cell) {
    return b_.unary(Op::neg, b_.binary(Op::floor_div, b_.sub(offset, cell), b_.i64(slope)));
  };
  const auto period_of = [&](Value cell) {
    return b_.sub(cell, b_.binary(Op::mod, cell, b_.i64(axis.extent)));
  };
  Value begin = b_.i64(axis.begin);
  Value end = b_.i64(axis.end);
  if (axis.is_periodic) {  // The first and the last image of the block that the loop meets.
    begin = b_.add(begin, period_of(b_.add(cell_at(first), b_.i64(axis.extent - axis.end))));
    end = b_.add(end, period_of(b_.sub(cell_at(b_.sub(last, b_.i64(1))), b_.i64(axis.begin))));
  }
  const auto as_bound = [&](Value i) {
    if (old_.type(index) == Scalar::i64) return i;
    return b_.cast(Scalar::i32, b_.min(b_.max(i, b_.i64(INT32_MIN)), b_.i64(INT32_MAX)));
  };
  if (axis.is_periodic || axis.begin > 0) {
    range.first = b_.max(range.first, as_bound(first_index_from(begin)));
  }
  if (axis.is_periodic || axis.end < axis.extent) {
    range.second = b_.min(range.second, as_bound(first_index_from(end)));
  }
  return range;
}

std::optional<Territory::Span> Territory::across_the_seam(const Demand& demand, Value index,
                                                          Span range) {
  const auto first = b_.kernel().integer(range.first);
  const auto end = b_.kernel().integer(range.second);
  if (!first || !end || demand.owners.empty()) return std::nullopt;
  std::int64_t low = INT64_MAX;
  std::int64_t high = INT64_MIN;
  for (const int number : demand.owners) {
    const Owner& owner = demands_.owner(number);
    const auto at = std::ranges::find_if(owner, [&](const Coordinate& c) {
      const bool is_one_period = c.axis.is_periodic && *first + c.axis.extent == *end;
      return is_one_period && c.index && c.index->terms == Form{{{index, 1}}}.terms;
    });
    if (at == owner.end()) return std::nullopt;
    low = std::min(low, at->axis.begin - at->index->constant);
    high = std::max(high, at->axis.end - at->index->constant);
  }
  if ((*first <= low && high <= *end) || high - low > *end - *first) return std::nullopt;
  return Span{b_.integer(old_.type(index), low), b_.integer(old_.type(index), high)};
}

Value Territory::compute(const Form& form) {
  const auto is_wide = [&](const auto& term) { return old_.type(term.first) != Scalar::i32; };
  const Scalar type = std::ranges::any_of(form.terms, is_wide) ? Scalar::i64 : Scalar::i32;
  Value sum = b_.integer(type, 0);
  std::map<Value, Value> copies;
  for (const auto& [term, coefficient] : form.terms) {
    sum = b_.add(sum, b_.mul(b_.cast(type, compute(term, copies)), b_.integer(type, coefficient)));
  }
  return b_.add(sum, b_.integer(type, form.constant));
}

Value Territory::compute(Value term, std::map<Value, Value>& copies) {
  term = forms_.resolved(term);
  const ir::Inst& inst = old_[term];
  if (!ir::has(inst.op, ir::Pure)) return map_(term);
  if (const auto known = copies.find(term); known != copies.end()) return known->second;
  ir::Inst same{.op = inst.op, .type = inst.type, .flags = inst.flags, .imm = inst.imm};
  for (const Value arg : inst.args) same.args.push_back(compute(arg, copies));
  return copies[term] = b_.emit(std::move(same));
}

}  // namespace ly::distribute
