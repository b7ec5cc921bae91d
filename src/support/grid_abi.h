#pragma once

// The contract between code for a GPU and the runtime. It adds to kernel_abi.h, and likewise
// mentions neither IR nor any driver.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "support/kernel_abi.h"

namespace ly {

/// What compiles and runs kernels. `cc` runs on the CPU too, through the system's C compiler.
/// `metal` is Vulkan on MoltenVK.
enum class Backend : std::uint8_t { cpu, cc, cuda, vulkan, opengl, metal };

constexpr bool is_gpu(Backend backend) { return backend >= Backend::cuda; }

constexpr std::string_view name_of(Backend backend) {
  constexpr std::string_view names[] = {"cpu", "cc", "cuda", "vulkan", "opengl", "metal"};
  return names[static_cast<int>(backend)];
}

/// Among which threads a sum, or any other reduction, is combined before it meets an atomic.
enum class ReductionScope : std::uint8_t { thread, subgroup, block };

/// All that generated code depends on, of the device that will run it.
struct GridTarget {
  Backend backend = Backend::cuda;
  int version = 0;  ///< The back end's own: 75 for CUDA's sm_75.
  /// Whatever else the back end's emitter asks of its device, as bits that the two agree on.
  std::uint64_t extensions = 0;

  // A kernel that needs a type which the device lacks is refused by name.
  bool has_f64 = true;
  bool has_fma = true;  ///< `fma` rounds once.
  /// One instruction moves 16 aligned bytes, so a thread of a streaming loop takes several
  /// elements.
  bool has_wide_accesses = false;
  bool has_recursion = false;

  /// Thread `t` of a block is lane `t % size` of subgroup `t / size`. 0 without subgroup
  /// operations.
  int subgroup_size = 0;
  ReductionScope reductions = ReductionScope::block;
  int default_block_size = 128;
  int max_block_size = 1024;
  int max_shared_bytes = 32768;

  bool operator==(const GridTarget&) const = default;
};

constexpr int kSharedAlignment = 16;

/// What an array of `bytes` takes of a block's shared memory.
constexpr std::int64_t shared_room(std::int64_t bytes) {
  return (bytes + kSharedAlignment - 1) / kSharedAlignment * kSharedAlignment;
}

/// The most values that a formula of `SizeStep`s has pending.
constexpr int kDeepestSizeFormula = 24;

/// One step of a formula over a launch's slots, in postfix order.
struct SizeStep {
  enum class Kind : std::uint8_t { constant, slot, add, sub, mul, div, min, max };

  Kind kind = Kind::constant;
  Scalar type = Scalar::none;  ///< Of a slot.
  std::int64_t value = 0;      ///< The constant, or the number of the slot.
};

/// The shape of one task's launch. Threads stride over the work, so any number of blocks is right,
/// and the number decides only the speed.
struct GridTask {
  int block_size = 1;
  int shared_bytes = 0;  ///< The `shared_room` of each shared array that it reaches.
  /// How many threads have work. Empty when that is known only on the device.
  std::vector<SizeStep> threads;
  /// Each block ends with a reduction, so more blocks than the device runs at once are a waste.
  bool reduces = false;
  bool may_print = false;
  bool may_fail = false;
};

/// What a kernel does with the memory that one slot names.
struct BufferUse {
  int slot = 0;
  bool reads = false;
  bool writes = false;
  /// It is certain to store to every element of the array, and reads none.
  bool overwrites = false;
};

/// What a launch on a GPU must know, apart from `KernelInfo`.
struct GridInfo {
  std::vector<GridTask> tasks;     ///< One for each of `KernelInfo::tasks`.
  std::vector<BufferUse> buffers;  ///< Each slot that names memory which is reached, in order.
  /// -1 when nothing is reported. The next slot holds the kernel's tag, which is a u32 above 0.
  int report_slot = -1;
  bool recurses = false;
};

// The report buffer is u32 words. A record is the number of a message and then its values, each in
// one word, or in two with the low one first if it has 64 bits.

constexpr int kReportLength = 0;   ///< Words that printed records have asked for.
constexpr int kReportFailed = 1;   ///< The tag of the kernel whose failure is recorded, or 0.
constexpr int kReportNoticed = 2;  ///< Not 0 if any notice is recorded.
constexpr int kReportFailure = 3;
/// A table of notices. An entry is the tag of a kernel, or 0, and then a record.
constexpr int kReportNotices = 1024;
constexpr int kNoticeEntries = 128;
constexpr int kNoticeWords = 64;
/// The first printed record. One that does not fit is lost.
constexpr int kReportOutput = kReportNotices + kNoticeEntries * kNoticeWords;
constexpr std::uint32_t kReportEnd = ~0U;  ///< Stands where the first lost record would start.
constexpr int kReportWords = 1 << 22;

}  // namespace ly
