#pragma once

#include <array>
#include <cstdint>
#include <memory_resource>
#include <vector>

#include "driver/signature.h"
#include "ir/kernel.h"

namespace ly::driver {

/// A trailing extent up to this becomes a constant, so that `a[i, k]` has a constant stride.
constexpr std::int64_t kSmallExtent = 4;

/// What compiled code takes for granted about one array argument.
struct ArrayForm {
  std::uint8_t packed_axes = 0;  ///< So many trailing axes have the strides of a row-major array.
  std::array<std::uint8_t, 2> small_extents{};  ///< Of the last axes, last first; 0 if unknown.
  std::int8_t unit_axis = -1;  ///< Another axis whose stride is 1, as in a column-major array.
  bool wide = false;
  bool aliased = false;
  bool aligned = false;       ///< As `ir::Array::aligned`. Only a GPU's variants tell.
  std::int16_t same_as = -1;  ///< An earlier argument that is the very same array.

  bool operator==(const ArrayForm&) const = default;
};

/// What the profiler needs of a variant's code on a CPU. Any but `none` makes it a `SampledCode`.
enum class Probing : std::uint8_t { none, sampled, counting_lanes };

/// All that tells the variants of a kernel apart.
struct VariantKey {
  std::pmr::vector<ArrayForm> arrays;
  std::pmr::vector<int> aliased_buffers;
  bool counts_work = false;  ///< For the profiler; see `passes::count_work`.
  Probing probing = Probing::none;

  bool operator==(const VariantKey&) const = default;
};

/// The fastest variant that is right for the arrays in `slots`. Throws when the kernel would write
/// to a broadcast array.
VariantKey choose_variant(const Signature& signature, const std::uint64_t* slots,
                          std::pmr::memory_resource& memory);

/// Narrows frontend IR, whose array arguments are in the general form, to one variant.
void specialize(ir::Kernel& kernel, const Signature& signature, const VariantKey& key);

}  // namespace ly::driver
