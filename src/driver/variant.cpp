#include "driver/variant.h"

#include <algorithm>
#include <unordered_map>

#include "driver/footprint.h"
#include "runtime/buffer.h"
#include "support/error.h"

namespace ly::driver {
namespace {

/// Everything that may overlap anything is in one group, which is rare enough not to refine.
constexpr int kAliasGroup = 0;

std::size_t at(int index) { return static_cast<std::size_t>(index); }

ArrayForm form_of(const Footprint& array) {
  const ArrayParameter& parameter = array.parameter();
  ArrayForm form;
  if (!parameter.is_used) return form;
  form.wide = array.spans(kWideOffset);

  std::int64_t packed = 1;
  for (int axis = array.axes() - 1; axis >= 0; --axis) {
    if (axis == parameter.rank - 1) packed = parameter.packed_stride;
    const std::int64_t extent = array.extent(axis);
    if (array.stride(axis) != packed && extent > 1 && !array.is_empty()) break;
    ++form.packed_axes;
    packed *= extent;
    if (axis >= parameter.rank) continue;
    // The stride of the next axis out is a constant only if this extent is one.
    const auto position = at(parameter.rank - 1 - axis);
    if (axis == 0 || position == form.small_extents.size() || extent < 1 || extent > kSmallExtent) {
      break;
    }
    form.small_extents[position] = static_cast<std::uint8_t>(extent);
  }
  for (int axis = 0; axis < array.axes() - form.packed_axes; ++axis) {
    if (array.stride(axis) == 1) form.unit_axis = static_cast<std::int8_t>(axis);
  }

  if (parameter.is_written && !array.is_empty() && array.may_overlap_itself()) {
    if (array.is_broadcast()) {
      throw Error(ErrorKind::value,
                  strf("the kernel writes to '{}', but the array is broadcast, so that many "
                       "indices name one element; pass a copy",
                       parameter.name));
    }
    form.aliased = true;
  }
  return form;
}

bool is_reached(const Footprint& array) {
  return array.parameter().is_accessed && !array.is_empty();
}

bool may_conflict(const Footprint& a, const Footprint& b) {
  return (a.parameter().is_written || b.parameter().is_written) &&
         a.parameter().argument != b.parameter().argument;
}

/// Returns whether any two arguments are the same array, and one is written.
bool mark_overlapping_arguments(const std::pmr::vector<Footprint>& arrays, VariantKey& key) {
  if (arrays.size() < 2) return false;
  std::pmr::vector<std::size_t> by_address(arrays.get_allocator());
  by_address.reserve(arrays.size());
  for (std::size_t k = 0; k < arrays.size(); ++k) {
    if (is_reached(arrays[k])) by_address.push_back(k);
  }
  std::ranges::sort(by_address, {}, [&](std::size_t k) { return arrays[k].begin(); });

  bool repeats = false;
  for (auto lower = by_address.begin(); lower != by_address.end(); ++lower) {
    for (auto higher = lower + 1;
         higher != by_address.end() && arrays[*lower].meets(arrays[*higher]); ++higher) {
      const auto [a, b] = std::minmax(*lower, *higher);
      if (!may_conflict(arrays[a], arrays[b])) continue;
      if (arrays[a].is_same_array(arrays[b])) {
        repeats = true;
      } else if (!arrays[a].interleaves_with(arrays[b])) {
        key.arrays[a].aliased = key.arrays[b].aliased = true;
      }
    }
  }
  return repeats;
}

void mark_views_of_fields(const std::pmr::vector<Footprint>& arrays, const Signature& signature,
                          VariantKey& key) {
  for (std::size_t b = 0; b < signature.buffers.size(); ++b) {
    const BoundBuffer& bound = signature.buffers[b];
    const auto begin = reinterpret_cast<std::int64_t>(bound.buffer->data());
    bool aliased = false;
    for (std::size_t a = 0; a < arrays.size(); ++a) {
      if (arrays[a].parameter().is_accessed &&
          arrays[a].meets(begin, begin + bound.buffer->bytes()) &&
          (bound.is_written || arrays[a].parameter().is_written)) {
        aliased = key.arrays[a].aliased = true;
      }
    }
    if (aliased) key.aliased_buffers.push_back(static_cast<int>(b));
  }
}

void merge_repeated_arguments(const std::pmr::vector<Footprint>& arrays, VariantKey& key) {
  for (std::size_t b = 1; b < arrays.size(); ++b) {
    if (!arrays[b].parameter().is_accessed) continue;
    for (std::size_t a = 0; a < b && key.arrays[b].same_as < 0; ++a) {
      if (!arrays[a].parameter().is_accessed || !arrays[a].is_same_array(arrays[b])) continue;
      key.arrays[b].same_as = static_cast<std::int16_t>(a);
      key.arrays[a].aliased |= key.arrays[b].aliased;
    }
  }
}

void narrow(ir::Array& array, const ArrayParameter& parameter, const ArrayForm& form) {
  array.wide = form.wide;
  array.aligned = form.aligned;
  if (form.aliased) array.alias_group = kAliasGroup;
  if (form.unit_axis >= 0) array.axes[at(form.unit_axis)].digits[0].stride = {1};
  for (std::size_t k = 0; k < form.small_extents.size() && form.small_extents[k] != 0; ++k) {
    array.axes[at(parameter.rank) - 1 - k].extent = {form.small_extents[k]};
  }
  std::int64_t packed = 1;
  for (int axis = parameter.axes() - 1; axis >= parameter.axes() - form.packed_axes; --axis) {
    if (axis == parameter.rank - 1) packed = parameter.packed_stride;
    array.axes[at(axis)].digits[0].stride = {packed};
    packed *= array.axes[at(axis)].extent.value;
  }
}

}  // namespace

VariantKey choose_variant(const Signature& signature, const std::uint64_t* slots,
                          std::pmr::memory_resource& memory) {
  VariantKey key{std::pmr::vector<ArrayForm>(&memory), std::pmr::vector<int>(&memory)};
  if (signature.arrays.empty()) return key;

  std::pmr::vector<Footprint> arrays(&memory);
  arrays.reserve(signature.arrays.size());
  key.arrays.reserve(signature.arrays.size());
  for (const ArrayParameter& parameter : signature.arrays) {
    key.arrays.push_back(form_of(arrays.emplace_back(parameter, slots)));
  }
  mark_views_of_fields(arrays, signature, key);
  if (mark_overlapping_arguments(arrays, key)) merge_repeated_arguments(arrays, key);
  return key;
}

void specialize(ir::Kernel& kernel, const Signature& signature, const VariantKey& key) {
  std::unordered_map<std::int64_t, int> array_for;
  std::unordered_map<std::int64_t, ir::Quantity> extent_in_slot;
  for (std::size_t k = 0; k < signature.arrays.size(); ++k) {
    const ArrayParameter& parameter = signature.arrays[k];
    const ArrayForm& form = key.arrays[k];
    narrow(kernel.arrays[at(parameter.array)], parameter, form);
    const int array = form.same_as < 0 ? parameter.array : signature.arrays[at(form.same_as)].array;
    array_for[parameter.array] = array;
    for (int axis = 0; axis < parameter.rank; ++axis) {
      extent_in_slot[parameter.extent_slot(axis)] = kernel.arrays[at(array)].axes[at(axis)].extent;
    }
  }
  for (const int buffer : key.aliased_buffers) {
    for (const int array : signature.buffers[at(buffer)].arrays) {
      kernel.arrays[at(array)].alias_group = kAliasGroup;
    }
  }

  for (ir::Inst& inst : kernel.insts) {
    if (inst.op == ir::Op::arg) {
      const auto extent = extent_in_slot.find(inst.imm);
      if (extent == extent_in_slot.end()) continue;
      if (extent->second.is_known()) inst.op = ir::Op::constant;
      inst.imm = extent->second.is_known() ? extent->second.value : extent->second.slot;
    } else if (ir::info(inst.op).immediate == ir::Immediate::array) {
      const auto array = array_for.find(inst.imm);
      if (array != array_for.end()) inst.imm = array->second;
    }
  }
}

}  // namespace ly::driver
