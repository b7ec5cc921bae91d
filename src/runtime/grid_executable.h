#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <memory_resource>
#include <span>
#include <string_view>

#include "runtime/accelerator.h"
#include "runtime/caller.h"
#include "runtime/copy.h"

namespace ly::runtime {

class Profiler;

/// The memory that a slot points into, for one launch on a GPU.
struct SlotMemory {
  int slot = 0;
  Mirror* mirror = nullptr;  ///< Null for an array argument, which the rest describes.
  std::byte* begin = nullptr;
  std::byte* end = nullptr;
  bool is_on_device = false;  ///< The addresses are the device's own.
  /// The elements, if other bytes lie between them and the kernel may write.
  const View* scattered = nullptr;
};

struct GridLaunch {
  std::span<std::uint64_t>
      slots;  ///< As `Executor::launch` takes them, but for the scratch buffer.
  std::span<const SlotMemory> memory;  ///< In the order of the slots.
  std::span<std::byte> results;        ///< Receives the start of the scratch buffer.
  Profiler* profiler = nullptr;
  bool fails_at_once = false;  ///< It waits to see whether it has failed.
  bool may_wait = false;       ///< See `DeviceArguments`.
};

/// A kernel that is loaded on a GPU. Any thread may launch it.
class GridExecutable {
 public:
  GridExecutable(Accelerator& accelerator, KernelInfo info, GridInfo grid, std::string_view code);
  ~GridExecutable();
  GridExecutable(const GridExecutable&) = delete;
  GridExecutable& operator=(const GridExecutable&) = delete;

  const KernelInfo& info() const { return *info_; }

  /// Queues all tasks. It waits only for what the host must see: results, output, times, and host
  /// arrays that were written. Failures are those of `Executor::launch`, and the first wait of any
  /// kind throws them.
  void launch(const GridLaunch& launch, Caller& caller, std::pmr::memory_resource& memory);

 private:
  struct Outcome;

  void run(const GridLaunch& launch, Outcome& outcome, std::pmr::memory_resource& memory);
  std::int64_t blocks_for(const GridTask& task, std::span<const std::uint64_t> slots) const;

  Accelerator& accelerator_;
  std::shared_ptr<const KernelInfo> info_;
  GridInfo grid_;
  std::uint64_t serial_;
  std::unique_ptr<DeviceKernel> kernel_;
};

}  // namespace ly::runtime
