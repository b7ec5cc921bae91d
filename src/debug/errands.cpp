#include "debug/errands.h"

#include <algorithm>
#include <bit>

#include "ir/builder.h"
#include "ir/views.h"

namespace ly::debug {

using namespace ir;

namespace {

Kernel empty_like(const Kernel& kernel, const Inst& inst) {
  Kernel errand;
  errand.name = kernel.name;
  errand.slot_count = kernel.slot_count;
  if (has(inst.op, Library)) return errand;
  errand.arrays = kernel.arrays;
  errand.levels = kernel.levels;
  errand.locations[0] = kernel.where(inst);
  return errand;
}

void finish(Builder& b, const Values& results) {
  Kernel& errand = b.kernel();
  for (const Type type : b.types(results)) errand.results.push_back(type.scalar);
  errand.scratch_bytes = std::ssize(results) * std::int64_t{sizeof(Bits)};
  if (!results.empty()) b.return_(results);
  errand.body = b.close();
}

}  // namespace

bool needs_errand(const Kernel& kernel, const Inst& inst) {
  if (!is_array_access(inst)) return has(inst.op, Library);
  const Array& array = kernel.array_of(inst);
  return array.level >= 0 || array.role != Role::data || !array.bits.empty();
}

Kernel errand_for(const Kernel& kernel, const Inst& inst) {
  Kernel errand = empty_like(kernel, inst);
  Builder b(errand);
  b.open();
  Inst own{.op = inst.op,
           .type = inst.type,
           .flags = static_cast<std::uint8_t>(inst.flags & Fast),
           .combine = inst.combine,
           .imm = inst.imm};
  for (const Value arg : inst.args) {
    const int slot = errand.slot_count++;
    const Inst& operand = kernel[arg];
    own.args.push_back(operand.op == Op::constant
                           ? b.constant(operand.type, static_cast<Bits>(operand.imm))
                           : b.arg(operand.type.scalar, slot));
  }
  if (inst.results.empty()) {
    const Value value = b.emit(std::move(own));
    finish(b, inst.type == Scalar::none ? Values{} : Values{value});
  } else {
    finish(b,
           b.emit(std::move(own), std::vector(inst.results.size(), kernel.type(inst.results[0]))));
  }
  return errand;
}

Kernel errand_for_cells(const Kernel& kernel, const Inst& loop) {
  Kernel errand = empty_like(kernel, loop);
  const CountedLoop ranges{loop};
  const int address = errand.slot_count++;
  const int room = errand.slot_count++;
  const int list =
      errand.add_array({.name = "cells",
                        .element = Scalar::i64,
                        .slot = address,
                        .axes = {{.extent = {.slot = room}, .digits = {{.stride = {1}}}}},
                        .wide = true});
  Builder b(errand);
  b.open();
  const auto constant = [&](Value v) {
    return b.integer(kernel.type(v), kernel.integer(v).value());
  };
  Values bounds;
  std::vector<Type> types;
  for (std::size_t k = 0; k < ranges.axes(); ++k) {
    const Inst& end = kernel[ranges.end(k)];
    types.push_back(end.type);
    bounds.push_back(constant(ranges.begin(k)));
    bounds.push_back(
        b.emit({.op = Op::active_end,
                .type = end.type,
                .imm = end.imm,
                .args = {constant(ActiveEnd{end}.end()), constant(ActiveEnd{end}.axis())}}));
  }
  const Value length = b.variable(Scalar::i64);
  b.set(length, b.i64(0));
  const Values indices = b.open(types);
  const Value start = b.update(Combine::add, length, b.i32(0), b.i64(std::ssize(indices)));
  b.when(b.lt(start, b.arg(Scalar::i64, room)), [&] {
    for (std::int64_t k = 0; const Value index : indices) {
      b.store(list, {b.add(start, b.i64(k++))}, b.cast(Scalar::i64, index));
    }
  });
  b.parallel(std::move(bounds), b.close(), 1, Fast);
  finish(b, {b.get(length)});
  return errand;
}

std::vector<std::vector<std::int64_t>> active_cells(const Errand& errand, std::size_t axes) {
  std::vector<std::int64_t> list;
  for (Bits length = axes; length > list.size();) {
    list.resize(length);
    errand(std::vector{std::bit_cast<Bits>(list.data()), Bits{list.size()}}, {&length, 1});
    if (length < list.size()) list.resize(length);
  }
  std::vector<std::vector<std::int64_t>> cells;
  for (auto cell = list.begin(); cell != list.end(); cell += static_cast<std::ptrdiff_t>(axes)) {
    cells.emplace_back(cell, cell + static_cast<std::ptrdiff_t>(axes));
  }
  std::ranges::sort(cells);
  return cells;
}

}  // namespace ly::debug
