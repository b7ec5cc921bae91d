#pragma once

// The contract between the GLSL emitter and the Vulkan and OpenGL devices.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/grid_abi.h"

namespace ly::runtime {

/// The bits of `GridTarget::extensions`. For OpenGL, `GridTarget::version` is how many buffers a
/// shader may declare.
enum ShaderFeature : std::uint32_t {
  kStorage8 = 1U << 0U,  ///< Buffers can be read and written a byte at a time.
  kStorage16 = 1U << 1U,
  kAtomic64 = 1U << 2U,
  kSharedAtomic64 = 1U << 3U,
  kAtomicAddF32 = 1U << 4U,
  kSharedAtomicAddF32 = 1U << 5U,
  kAtomicAddF64 = 1U << 6U,
  kKeepsNanF32 = 1U << 7U,  ///< A shader can ask that infinities, NaN and -0 be respected.
  kKeepsNanF64 = 1U << 8U,
  /// The driver silently ends all loops once a thread has made `kLoopLimit` passes through them.
  kLimitsLoops = 1U << 9U,
  kInt64 = 1U << 10U,  ///< Without it, the emitter builds 64-bit integers from pairs of words.
  kWideSubgroupValues = 1U << 11U,  ///< A subgroup can combine 64-bit integers.
  kAllScans = 1U << 12U,            ///< A subgroup has scans other than sums and products.
  kBecomesMetal = 1U << 13U,        ///< The driver translates shaders to Metal's language.
  /// The driver takes a fence for a barrier, and abandons a block whose threads do not all meet it.
  kFencesAreBarriers = 1U << 14U,
};

constexpr int kLoopLimit = 65535;

inline bool has(const GridTarget& target, ShaderFeature feature) {
  return (target.extensions & feature) != 0;
}

// With `kLimitsLoops` the device adds slots, numbered from the kernel's `slot_count`.

/// Names a u32 in memory, where a shader whose loops were cut short stores its tag.
constexpr int kAlarmSlot = 0;
constexpr int kAlarmTagSlot = 1;  ///< Never 0.
constexpr int kAlarmProbeSlot =
    2;  ///< Holds a small count that the driver's compiler must not know.
constexpr int kAlarmSlots = 3;

/// On Vulkan, more arguments than this are in memory, and the push constants hold their address.
constexpr std::size_t kMostPushedWords = 32;

/// How a shader's blocks must be divided.
enum class Subgroups : std::uint8_t {
  unused,   ///< As the driver likes.
  whole,    ///< Into full subgroups of `GridTarget::subgroup_size`.
  partial,  ///< Into subgroups of that size, which does not divide the block's.
};

/// The code of one task.
struct Shader {
  /// Its arguments, as positions among the 32-bit halves of the slots. A slot that names memory
  /// holds an address on Vulkan, and on OpenGL a byte offset within its binding.
  std::vector<std::uint32_t> words;
  std::vector<std::uint32_t> bindings;  ///< OpenGL only: the slot of each binding point.
  std::string code;                     ///< SPIR-V for Vulkan, and GLSL for OpenGL.
  Subgroups subgroups = Subgroups::unused;
};

std::string encode_shaders(const std::vector<Shader>& shaders);
std::vector<Shader> decode_shaders(std::string_view bytes);

}  // namespace ly::runtime
