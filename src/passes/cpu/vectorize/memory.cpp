#include <algorithm>
#include <utility>

#include "ir/views.h"
#include "passes/cpu/vectorize/vectorizer.h"
#include "passes/emit/remarks.h"

namespace ly::passes {

using namespace ir;

void Vectorizer::note(Remark::Kind kind, const Inst& inst) { remark(out, task_, kind, inst); }

Values Vectorizer::emit_access(const Inst& access, Value offset, std::int64_t stride,
                               std::uint8_t flags) {
  const bool reads = access.op == Op::read;
  const Op linear = reads ? Op::vread : Op::vwrite;
  const Op irregular = reads ? Op::gather : Op::scatter;
  Inst vector{.op = b.type(offset).is_vector() ? irregular : linear,
              .flags = flags,
              .imm = access.imm,
              .args = {offset, map(OffsetAccess{access}.displacement()), b.i32(stride), mask_}};
  for (const Value value : OffsetAccess{access}.values()) vector.args.push_back(wide(value));
  const Type element = vector_of(old.array_of(access).element);
  return b.emit(std::move(vector), std::vector(access.results.size(), element));
}

void Vectorizer::widen_access(Value v) {
  const Inst& access = old[v];
  if (std::ranges::all_of(access.args, [&](Value arg) { return shapes_[arg].is_uniform(); })) {
    copy(v);
    return;
  }
  if (widen_non_temporal_write(access)) return;
  const analysis::Shape shape = shapes_[OffsetAccess{access}.offset()];
  const Value offset = map(OffsetAccess{access}.offset());
  const bool is_near = shape.stride >= -machine_.largest_interleaving &&
                       shape.stride <= machine_.largest_interleaving;
  if (!is_near || (shape.varying && shape.stride <= 0)) {
    note(access.op == Op::read ? Remark::Kind::gather : Remark::Kind::scatter, access);
  }
  if (!shape.varying || !is_near || shape.stride <= 0) {
    bind(access.results, emit_access(access, offset, shape.varying ? 0 : shape.stride));
    return;
  }
  // A clamped or wrapped index is linear everywhere but at the edges.
  const Scalar type = b.type(offset).scalar;
  const Value first = b.emit({.op = Op::extract, .type = type, .args = {offset, b.i32(0)}});
  const Value as_expected = b.eq(offset, b.add(splat(first), iota(type, shape.stride)));
  const auto lane_by_lane = [&] {
    // The edges of tiles come too often for a rolled loop, which is otherwise far less code.
    const auto is_tiled = [](const Axis& axis) { return axis.digits.size() > 1; };
    if (std::ranges::any_of(old.array_of(access).axes, is_tiled))
      return emit_access(access, offset, 0);
    if (access.op == Op::read) return read_in_runs(access, shape.stride);
    per_lane(v);
    return Values{};
  };
  bind(access.results, b.if_(
                           any(b.bit_and(mask_, b.bit_not(as_expected))), lane_by_lane,
                           [&] { return emit_access(access, first, shape.stride); }, Unlikely));
}

// Each round serves the first lane that is left, and all that lie in line with it. A choice between
// two neighbours, as in an upwind scheme, takes two.
Values Vectorizer::read_in_runs(const Inst& read, std::int64_t stride) {
  const Value offsets = map(OffsetAccess{read}.offset());
  const Scalar type = b.type(offsets).scalar;
  const Value starts = b.sub(offsets, iota(type, stride));
  Values initial(read.results.size(), b.undef(vector_of(old.array_of(read).element)));
  initial.push_back(mask_);
  Values state = b.open(b.types(initial));
  const Value lane = b.emit({.op = Op::first_lane, .type = Scalar::i32, .args = {state.back()}});
  const Value start = b.emit({.op = Op::extract, .type = type, .args = {starts, lane}});
  mask_ = b.bit_and(state.back(), b.eq(starts, splat(start)));
  const Values loaded = emit_access(read, start, stride);
  for (std::size_t k = 0; k < loaded.size(); ++k) state[k] = b.select(mask_, loaded[k], state[k]);
  state.back() = b.bit_and(state.back(), b.bit_not(std::exchange(mask_, initial.back())));
  state.insert(state.begin(), any(state.back()));
  Values results = b.while_(initial, b.close(state));
  results.pop_back();
  return results;
}

// The stores that bypass the caches need whole, aligned registers.
bool Vectorizer::widen_non_temporal_write(const Inst& write) {
  constexpr std::int64_t kNarrowest = 16;
  const OffsetAccess target{write};
  const std::int64_t count = std::ssize(target.values());
  const Array& array = old.array_of(write);
  const std::int64_t size = byte_size(array.element);
  const std::int64_t column = size * lanes_;
  if ((write.flags & NonTemporal) == 0 || !bypasses_caches_ || column < kNarrowest ||
      shapes_[target.offset()] != analysis::Shape{count, false}) {
    return false;
  }
  note(Remark::Kind::streamed, write);
  const Value offset = map(target.offset());
  const Value first = b.add(b.cast(Scalar::i64, offset),
                            b.i64(array.offset + old.integer(target.displacement()).value_or(0)));
  const Value address = b.add(b.arg(Scalar::i64, array.slot), b.mul(first, b.i64(size)));
  const Value is_aligned = b.eq(
      b.bit_and(address, b.i64(std::min<std::int64_t>(column, machine_.line_bytes) - 1)), b.i64(0));
  const auto stream = [&] {
    const Value mask = std::exchange(mask_, b.integer(vector_of(Scalar::u1), 1));
    emit_access(write, offset, count, NonTemporal);
    mask_ = mask;
    return Values{};
  };
  const Value is_whole = b.bit_not(any(b.bit_not(mask_)));
  b.if_(b.bit_and(bypasses_caches_, b.bit_and(is_aligned, is_whole)), stream,
        [&] { return emit_access(write, offset, count); });
  return true;
}

// Lanes that take slots from one counter share one update, and are numbered in order.
bool Vectorizer::widen_counter(Value v) {
  const Inst& update = old[v];
  const OffsetAccess target{update};
  const Scalar type = old.array_of(update).element;
  if (update.combine != Combine::add || !is_integer(type) || target.count() != 1 ||
      !shapes_[target.offset()].is_uniform()) {
    return false;
  }
  const Value zero = b.integer(vector_of(type), 0);
  const Value amounts = b.select(mask_, wide(target.values()[0]), zero);
  Value so_far = amounts;
  for (int by = 1; by < lanes_; by *= 2) {
    const Value has_source = b.le(b.integer(vector_of(Scalar::i32), by), iota(Scalar::i32, 1));
    so_far = b.add(so_far, b.select(has_source, rotate(so_far, lanes_ - by), zero));
  }
  Inst shared = mapped(v);
  OffsetAccess{shared}.values()[0] =
      b.emit({.op = Op::extract, .type = type, .args = {so_far, b.i32(lanes_ - 1)}});
  const Value before = b.emit(std::move(shared), {type})[0];
  bind(update.results, {b.add(splat(before), b.sub(so_far, amounts))});
  return true;
}

// Lanes that update one element, and want nothing back, combine their operands first.
bool Vectorizer::widen_common_update(Value v) {
  const Inst& update = old[v];
  const OffsetAccess target{update};
  const Scalar type = old.array_of(update).element;
  if (!update.results.empty() || !shapes_[target.offset()].is_uniform() || !is_float(type) ||
      (update.flags & (Fast | Ordered)) != Fast) {
    return false;
  }
  const Value nothing = b.constant(vector_of(type), identity_of(update.combine, type));
  Inst shared = mapped(v);
  for (std::size_t k = 0; k < target.count(); ++k) {
    OffsetAccess{shared}.values()[k] =
        b.emit({.op = Op::reduce,
                .type = type,
                .combine = update.combine,
                .args = {b.select(mask_, wide(target.values()[k]), nothing)}});
  }
  b.emit(std::move(shared));
  return true;
}

// No other thread reaches the elements, and no two lanes reach the same one.
bool Vectorizer::widen_conflict_free_update(const Inst& update) {
  const OffsetAccess target{update};
  const analysis::Shape shape = shapes_[target.offset()];
  const std::size_t count = target.count();
  if ((update.flags & Plain) == 0 || !update.results.empty() || shape.varying ||
      std::abs(shape.stride) < static_cast<std::int64_t>(count) ||
      std::abs(shape.stride) > machine_.largest_interleaving) {
    return false;
  }
  const Type type = vector_of(old.array_of(update).element);
  Inst access{
      .op = Op::vread,
      .imm = update.imm,
      .args = {map(target.offset()), map(target.displacement()), b.i32(shape.stride), mask_}};
  const Values before = b.emit(access, std::vector(count, type));
  access.op = Op::vwrite;
  for (std::size_t k = 0; k < count; ++k) {
    access.args.push_back(b.emit({.op = op_of(update.combine),
                                  .type = type,
                                  .flags = static_cast<std::uint8_t>(update.flags & Fast),
                                  .args = {before[k], wide(target.values()[k])}}));
  }
  b.emit(std::move(access));
  return true;
}

void Vectorizer::widen_variable_access(Value v) {
  const VariableAccess access{old[v]};
  const Value var = access.variable();
  const bool same_index = shapes_[access.index()].is_uniform();
  if (columns_.contains(var)) {
    bind(v,
         b.emit({.op = Op::vget, .type = vector_of(old.type(v).scalar), .args = map(old[v].args)}));
    return;
  }
  if (!shapes_[var].varying) {
    if (same_index) {
      copy(v);
    } else {
      per_lane(v);
    }
    return;
  }
  Value& vector = variables_[var];
  if (!vector) vector = b.variable(vector_of(old.type(var).scalar), old[var].imm);
  const Value index = same_index ? map(access.index()) : wide(access.index());
  if (old[v].op == Op::get) {
    bind(v, b.get(vector, index));
  } else if (same_index && masked_.contains(positions_[var])) {
    b.set(vector, index, wide(access.value()));  // The other lanes will never read it.
  } else {
    b.emit({.op = Op::set, .args = {vector, index, wide(access.value()), mask_}});
  }
}

void Vectorizer::widen_enqueue(Value v) {
  const Enqueue source{old[v]};
  Inst inst = mapped(v);
  const Enqueue rows{inst};
  rows.condition() = b.bit_and(mask_, wide(source.condition()));
  for (std::size_t k = 0; k < rows.columns(); ++k) rows.value(k) = wide(source.value(k));
  b.emit(std::move(inst));
}

void Vectorizer::widen_accumulate(const Inst& inst) {
  const Value total = variables_.at(VariableAccess{inst}.variable());
  const Type type = b.type(total);
  const Value nothing = b.constant(type, identity_of(inst.combine, type.scalar));
  b.emit({.op = Op::accumulate,
          .combine = inst.combine,
          .args = {total, b.select(mask_, wide(VariableAccess{inst}.value()), nothing)}});
}

}  // namespace ly::passes
