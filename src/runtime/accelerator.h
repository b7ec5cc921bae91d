#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/device.h"
#include "runtime/report_buffer.h"

namespace ly::runtime {

class Mirror;

/// Copies between the host and a device, since the process began.
struct Transfers {
  struct Direction {
    std::int64_t count = 0;
    std::int64_t bytes = 0;
    Nanoseconds time{};  ///< For which the host was busy with them, or waited.
  };

  Direction up;
  Direction down;
};

/// A device, and what the runtime keeps for it: memory to reuse, and the buffers that live there.
/// There is one for each back end, which lasts as long as the process, since drivers start slowly.
class Accelerator {
 public:
  /// Opens the device on first use. Throws as `open_device` does.
  static Accelerator& of(Backend backend);

  explicit Accelerator(std::unique_ptr<Device> device);

  const DeviceDescription& description() const { return device_->description(); }
  /// False in a forked child, which a driver's state does not survive into.
  bool is_usable() const;
  Transfers transfers();
  /// Waits for all that has been queued, and throws the failure of any kernel.
  void synchronize();
  /// Ends a program: gives back the memory that is kept for reuse, and prints any failure that
  /// nothing has waited for.
  void trim() noexcept;

  /// Whether another library has been given any memory that is still alive.
  std::atomic<bool> shares_memory = false;
  /// Gives the queues on which the calling thread's other libraries are now working.
  std::atomic<std::vector<QueueHandle> (*)()> foreign_queues = nullptr;

  /// The right to use the device. Nobody may wait for an interpreter's lock while holding it.
  class Turn {
   public:
    /// A turn that `reaches_shared_memory` comes after what the foreign queues have been given, and
    /// before what they are given next.
    explicit Turn(Accelerator& accelerator, bool reaches_shared_memory = false);
    ~Turn();
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

    Device& device() { return *owner_.device_; }

    /// At least `bytes`, with any contents. Throws `Error`, of kind `memory`.
    DeviceSpan allocate(std::int64_t bytes);
    /// May come while commands that use the memory are queued, as any new user's follow them.
    void release(DeviceSpan allocation) noexcept;
    void trim();

    void upload(DeviceSpan to, const std::byte* from);
    /// Throws the failure of any kernel, and then copies nothing.
    void download(std::byte* to, DeviceSpan from);
    /// Likewise.
    void synchronize();

    ReportBuffer& reports();
    std::optional<Error> take_failure();

    /// By the address of their last byte on the host.
    std::map<const std::byte*, Mirror*>& mirrors() { return owner_.mirrors_; }
    /// Those whose memory another library has been given.
    std::vector<Mirror*>& shared_mirrors() { return owner_.shared_mirrors_; }

   private:
    Accelerator& owner_;
    std::vector<QueueHandle> foreign_;
    std::unique_lock<std::mutex> lock_;
  };

 private:
  std::unique_ptr<Device> device_;
  std::uint32_t generation_;
  std::mutex mutex_;
  std::map<std::int64_t, std::vector<DeviceHandle>> spare_;  ///< By size.
  std::int64_t spare_bytes_ = 0;
  std::map<const std::byte*, Mirror*> mirrors_;
  std::vector<Mirror*> shared_mirrors_;
  std::optional<ReportBuffer> reports_;
  Transfers transfers_;
};

}  // namespace ly::runtime
