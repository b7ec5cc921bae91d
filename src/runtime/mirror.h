#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/accelerator.h"

namespace ly::runtime {

/// Keeps a buffer's memory on a device and its host memory in step, a page at a time and only on
/// demand. A Python loop over elements then costs one copy, and pages that the host never looks at
/// cost it nothing. Offsets count from the host's address.
class Mirror {
 public:
  using Turn = Accelerator::Turn;

  /// `host` is zeroed. So is the device's memory, with `kBufferPadding` at both ends.
  Mirror(Accelerator& accelerator, std::byte* host, std::int64_t bytes);
  ~Mirror();
  Mirror(const Mirror&) = delete;
  Mirror& operator=(const Mirror&) = delete;

  Accelerator& accelerator() const { return accelerator_; }
  /// The mirror that holds a host address, or null.
  static Mirror* holding(Turn& turn, const std::byte* address);

  /// Makes the host's bytes current.
  void fetch(Turn& turn, std::int64_t offset, std::int64_t bytes);
  /// The host has changed these bytes, whose pages it had fetched.
  void mark_changed(Turn& turn, std::int64_t offset, std::int64_t bytes);
  /// Makes the device's bytes current, for a command that reaches only these.
  DeviceSpan on_device(Turn& turn, std::int64_t offset, std::int64_t bytes, bool will_write);
  /// The same for a kernel, whose slot points at `address`.
  Binding bind(Turn& turn, const std::byte* address, bool will_write);

  // For CUDA, whose handles are addresses.

  /// The device's address for a host's, to give to another library. From now on the host trusts no
  /// page of its own.
  std::uint64_t share(const std::byte* address);
  bool is_shared() const { return is_shared_; }
  /// The reverse, or null for memory that is not ours.
  static std::byte* host_address_of(Accelerator& accelerator, const std::byte* on_device);

 private:
  enum class Page : std::uint8_t { stale, current, changed };
  static constexpr std::int64_t kPageBytes = 16384;

  /// Calls `action(offset, bytes)` on each run of pages in state `from`, which become `to`.
  template <class Action>
  void change_runs(std::int64_t offset, std::int64_t bytes, Page from, Page to, Action action);
  void flush(Turn& turn);
  DeviceSpan span(std::int64_t offset, std::int64_t bytes) const {
    return {allocation_.handle, kBufferPadding + offset, bytes};
  }

  Accelerator& accelerator_;
  std::byte* host_;
  std::int64_t bytes_;
  DeviceSpan allocation_;
  std::vector<Page> pages_;
  // These two spare most launches a look at the pages.
  bool any_changed_ = false;
  bool all_stale_ = false;
  std::atomic<bool> is_shared_ = false;
};

}  // namespace ly::runtime
