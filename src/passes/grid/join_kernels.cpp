#include "passes/grid/join_kernels.h"

#include <algorithm>
#include <utility>

#include "analysis/failures.h"
#include "ir/views.h"
#include "passes/passes.h"

namespace ly::passes {
namespace {

using namespace ir;

std::size_t at(std::int64_t index) { return static_cast<std::size_t>(index); }

template <class AnyArray, class Visit>
void for_each_slot(AnyArray& array, const Visit& visit) {
  visit(array.slot);
  for (auto& axis : array.axes) {
    if (!axis.extent.is_known()) visit(axis.extent.slot);
    for (auto& digit : axis.digits) {
      if (!digit.stride.is_known()) visit(digit.stride.slot);
    }
  }
}

/// Nothing if the kernel already reaches the same memory in another way.
std::optional<int> adopt(Kernel& kernel, Array array, std::span<const int> slots) {
  for_each_slot(array, [&](int& slot) { slot = slots[at(slot)]; });
  for (int number = 0; Array known : kernel.arrays) {
    known.name = array.name;
    if (known == array) return number;
    if (known.slot == array.slot && known.offset == array.offset) return std::nullopt;
    ++number;
  }
  return kernel.add_array(std::move(array));
}

bool append(Kernel& to, const Kernel& from, std::span<const int> slots) {
  std::vector<int> arrays;
  for (const Array& array : from.arrays) {
    const std::optional<int> number = adopt(to, array, slots);
    if (!number) return false;
    arrays.push_back(*number);
  }
  const auto renumber = [shift = static_cast<std::uint32_t>(to.insts.size())](Values& values) {
    for (Value& v : values) v.id += shift;
  };
  for (Inst inst : from.insts) {
    if (inst.op == Op::arg) inst.imm = slots[at(inst.imm)];
    if (is_array_access(inst)) inst.imm = arrays[at(inst.imm)];
    inst.location += static_cast<std::uint32_t>(to.locations.size());
    renumber(inst.args);
    renumber(inst.results);
    for (Block& region : inst.regions) {
      for (Values* values : {&region.params, &region.body, &region.yields}) renumber(*values);
    }
    to.insts.push_back(std::move(inst));
  }
  Values body = from.body.body;
  renumber(body);
  to.body.body.insert(to.body.body.end(), body.begin(), body.end());
  to.locations.insert(to.locations.end(), from.locations.begin(), from.locations.end());
  return true;
}

int count_arithmetic(const Kernel& kernel) {
  int count = 0;
  walk(kernel, [&](Value, const Inst& inst) {
    count += has(inst.op, Pure) && is_float(inst.type.scalar) ? 1 : 0;
  });
  return count;
}

/// A product that was stored had been rounded, and must not fuse with a sum once it is forwarded.
void keep_stored_products(Kernel& kernel) {
  walk(kernel, [&](Value, const Inst& inst) {
    if (inst.op != Op::store) return;
    Inst* stored = &kernel[ElementAccess{inst}.value()];
    if (stored->op == Op::neg) stored = &kernel[Unary{*stored}.operand()];
    if (stored->op == Op::mul) stored->flags = 0;
  });
}

}  // namespace

bool is_one_plain_loop(const Kernel& kernel) {
  const auto is_loop = [&](Value v) { return kernel[v].op == Op::parallel; };
  const auto is_simple = [&](Value v) {
    return has(kernel[v].op, Pure) || kernel[v].op == Op::load;
  };
  bool is_plain = kernel.functions.empty() && kernel.levels.empty() && kernel.scratch_bytes == 0 &&
                  !kernel.body.body.empty() && is_loop(kernel.body.body.back()) &&
                  std::all_of(kernel.body.body.begin(), kernel.body.body.end() - 1, is_simple);
  walk(kernel, [&](Value, const Inst& inst) {
    is_plain &= !has(inst.op, Effect) && !is_serial_loop(inst) &&
                !analysis::may_raise(kernel, inst) &&
                (!is_array_access(inst) || kernel.array_of(inst).bits.empty());
  });
  return is_plain;
}

std::set<int> slots_of_shapes(const Kernel& kernel) {
  std::set<int> slots;
  for (const Array& array : kernel.arrays)
    for_each_slot(array, [&](int slot) { slots.insert(slot); });
  for (const Value bound : kernel[kernel.body.body.back()].args) {
    if (kernel[bound].op == Op::arg) slots.insert(static_cast<int>(kernel[bound].imm));
  }
  return slots;
}

std::optional<Kernel> join_kernels(const Kernel& first, const Kernel& second,
                                   std::span<const int> slots) {
  Kernel joined;
  joined.name = first.name + "+" + second.name;
  joined.slot_count = std::ranges::max(slots) + 1;
  joined.stage = first.stage;
  joined.stray_reads = first.stray_reads;
  joined.stray_writes = first.stray_writes;
  if (!append(joined, first, slots) ||
      !append(joined, second, slots.subspan(at(first.slot_count)))) {
    return std::nullopt;
  }
  keep_stored_products(joined);
  simplify(joined);  // Equal bounds become one value.
  fuse_loops(joined);
  // Arithmetic that has merged or folded might now round in another way.
  if (!is_one_plain_loop(joined) ||
      count_arithmetic(joined) != count_arithmetic(first) + count_arithmetic(second)) {
    return std::nullopt;
  }
  return joined;
}

}  // namespace ly::passes
