#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/clock.h"
#include "support/function_ref.h"
#include "support/grid_abi.h"

namespace ly::runtime {

/// Names one allocation of a device, as its driver likes. Never 0.
using DeviceHandle = std::uint64_t;

/// Names a queue as the driver does. 0 is our own.
using QueueHandle = std::uint64_t;

/// Bytes of an allocation.
struct DeviceSpan {
  DeviceHandle handle = 0;
  std::int64_t offset = 0;
  std::int64_t bytes = 0;
};

/// The memory that a slot names in one launch.
struct Binding {
  DeviceSpan reach;  ///< All that the kernel may touch through the slot.
  /// From the start of the allocation to what the slot points at, which lies within `reach`.
  std::int64_t origin = 0;
};

struct DeviceArguments {
  /// `KernelInfo::slot_count` entries. The device may overwrite those that name memory.
  std::span<std::uint64_t> slots;
  /// One for each of `GridInfo::buffers`. Several may be in one allocation, and may overlap.
  std::span<const Binding> bindings;
  bool may_wait = false;  ///< More launches are to come, and no other library awaits this one.
};

struct DeviceDescription {
  std::string name;
  std::string driver;  ///< Its name or version, for people.
  int ordinal = 0;     ///< Its number among the driver's devices.
  std::int64_t memory_bytes = 0;
  std::int64_t max_buffer_bytes = INT64_MAX;  ///< That a kernel can reach through one slot.
  bool is_software = false;  ///< It runs on the CPU, so it is chosen only on request.
  GridTarget target;
  std::int64_t max_blocks = 65535;        ///< The most that are worth giving to one task.
  std::int64_t resident_threads = 16384;  ///< About how many keep the whole device busy.
};

/// A kernel that a device has loaded.
class DeviceKernel {
 public:
  virtual ~DeviceKernel() = default;
};

/// A GPU's driver, as one queue: commands take effect in the order of the calls, and each sees all
/// that the earlier ones wrote. They may only be recorded until something waits for them.
///
/// Calls come from any thread, one at a time. A failure is an `Error`. The caching of memory, the
/// staging of arguments, results and reports are built on this once, in `Accelerator`.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceDescription& description() const = 0;

  /// Memory with any contents, aligned to 256 bytes; or 0 when there is not enough.
  virtual DeviceHandle allocate(std::int64_t bytes) = 0;
  /// Comes only when the queue is idle.
  virtual void release(DeviceHandle handle) = 0;

  // Spans have any alignment, and are not empty.

  /// Need not wait, but has finished with `from` when it returns.
  virtual void upload(DeviceSpan to, const std::byte* from) = 0;
  /// Waits.
  virtual void download(std::byte* to, DeviceSpan from) = 0;
  /// The two have one size and do not overlap.
  virtual void copy(DeviceSpan to, DeviceSpan from) = 0;
  /// Repeats a word. Here the offset and the size are multiples of 4.
  virtual void fill(DeviceSpan to, std::uint32_t word) = 0;

  /// `code` is what the back end's emitter made. The result is destroyed only when the queue is
  /// idle.
  virtual std::unique_ptr<DeviceKernel> load(const KernelInfo& info, const GridInfo& grid,
                                             std::string_view code) = 0;
  /// Starts one task on `blocks` blocks, at least 1. The tasks of a launch come in order from 0,
  /// with the same arguments.
  virtual void launch(DeviceKernel& kernel, std::size_t task, std::int64_t blocks,
                      const DeviceArguments& arguments) = 0;
  /// Starts the launches that `may_wait`.
  virtual void submit() {}
  /// Waits until the queue is idle, and throws if a command has failed.
  virtual void synchronize() = 0;
  /// The same for a caller who can tell nobody, so the next `synchronize` or `download` still
  /// throws.
  virtual void drain() { synchronize(); }

  /// The stack of each thread, for kernels that recurse and are loaded from now on; 0 for the
  /// usual.
  virtual void set_recursion_stack(std::int64_t /*bytes*/) {}

  // For a device whose memory other libraries use too, from queues of their own.

  /// Makes what `later` is given from now on wait for what `earlier` has been given so far.
  virtual void order(QueueHandle /*earlier*/, QueueHandle /*later*/) {}
  /// Waits for all queues.
  virtual void drain_all() { drain(); }
  /// The number of the device whose kernels can use an address, or -1 if it is the host's.
  virtual int owner_of(std::uint64_t /*address*/) { return -1; }

  /// Waits for the commands that `enqueue` adds, and says how long they took. A device that has
  /// timestamps uses them; this one uses the host's clock.
  virtual Nanoseconds time(FunctionRef<void()> enqueue) {
    synchronize();
    const Clock::time_point start = Clock::now();
    enqueue();
    synchronize();
    return Clock::now() - start;
  }
};

// Both load the back end's driver, and throw an `Error` of kind `state` that says why they cannot.

/// The devices that the driver offers, the preferred one first. Never empty.
std::vector<DeviceDescription> list_devices(Backend backend);
/// Opens the preferred device.
std::unique_ptr<Device> open_device(Backend backend);

}  // namespace ly::runtime
