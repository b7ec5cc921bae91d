#pragma once

#include <memory_resource>
#include <span>
#include <vector>

#include "runtime/accelerator.h"
#include "runtime/grid_executable.h"

namespace ly::runtime {

/// Finds or makes the device memory of one launch. Host arrays are copied only in the directions
/// that the kernel needs, and those that overlap share one copy.
class LaunchMemory {
 public:
  LaunchMemory(Accelerator::Turn& turn, std::pmr::memory_resource& memory)
      : turn_(turn), bindings_(&memory), staged_(&memory), borrowed_(&memory) {}
  ~LaunchMemory();
  LaunchMemory(const LaunchMemory&) = delete;
  LaunchMemory& operator=(const LaunchMemory&) = delete;

  /// Memory with any contents, until the launch has been queued.
  DeviceSpan borrow(std::int64_t bytes);

  // One of these for each of the kernel's buffers, in order.
  void bind(DeviceSpan whole) { bindings_.push_back({whole, whole.offset}); }
  void bind(const BufferUse& use, const SlotMemory& memory, std::byte* address);

  /// Uploads the host arrays, and so completes the bindings.
  std::span<const Binding> stage();
  /// Downloads those that were written.
  void write_back();
  bool has_to_write_back() const;

 private:
  struct Staged {
    const BufferUse* use;
    const SlotMemory* memory;
    std::byte* address;
    std::size_t binding;
  };

  void stage(std::span<const Staged> overlapping, std::byte* end);

  Accelerator::Turn& turn_;
  std::pmr::vector<Binding> bindings_;
  std::pmr::vector<Staged> staged_;
  std::pmr::vector<DeviceSpan> borrowed_;
};

}  // namespace ly::runtime
